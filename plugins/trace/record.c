#include "record.h"

#include "process.h"

#include <errno.h>
#include <string.h>

static const char *object_name(const struct line *line, const reltap_object *object)
{
    const char *slash = strrchr(object->path, '/');
    return line->format == FORMAT_TEXT && slash ? slash + 1 : object->path;
}

/* With an object the address is the file's, as addr2line wants it. */
static void add_caller(struct line *line, const struct recorder *recorder, const void *caller)
{
    if (!caller)
        return;
    reltap_object object = {.size = sizeof object};
    bool known = recorder->events->find_object(caller, &object) == 0;
    line_key(line, "caller");
    if (!known) {
        line_address(line, (uintptr_t)caller);
        return;
    }
    line_word(line, object_name(line, &object));
    if (line->format == FORMAT_TEXT)
        text_add(&line->text, "+");
    else
        line_key(line, "offset");
    line_address(line, (uintptr_t)caller - object.bias);
}

/* Joins the names of the bits that are set. */
static void add_bits(struct line *line, const char *key, uint32_t bits, const char *const *names)
{
    char buffer[64];
    struct text text = text_in(buffer, sizeof buffer);
    for (; *names; names++, bits >>= 1)
        if (bits & 1) {
            text_add(&text, text.length ? "," : "");
            text_add(&text, *names);
        }
    if (text.length) {
        line_key(line, key);
        line_word(line, buffer);
    }
}

/* The kernel's figure, since a running sum would drift with each overlap and each repeated report.
 * A release that is yet to happen is taken off it. */
static uint64_t mapped_bytes_after(const reltap_event *event)
{
    if (!(event->type & (RELTAP_EVENT_MAP | RELTAP_EVENT_RELEASE)))
        return 0;
    bool unmaps = event->cause == RELTAP_CAUSE_MUNMAP || event->cause == RELTAP_CAUSE_MREMAP ||
                  event->cause == RELTAP_CAUSE_BRK || event->cause == RELTAP_CAUSE_SHMDT;
    bool pending = event->type == RELTAP_EVENT_RELEASE && unmaps &&
                   !(event->flags & (RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE));
    uint64_t bytes = process_mapped_bytes();
    return pending && event->length < bytes ? bytes - event->length : bytes;
}

static void end_record(struct line *line, const struct recorder *recorder, uint64_t mapped_bytes)
{
    if (recorder->rank >= 0)
        line_number_field(line, "rank", (uint64_t)recorder->rank);
    line_end(line, mapped_bytes);
}

void record_event(struct line *line, const struct recorder *recorder, const reltap_event *event)
{
    static const char *const SOURCES[] = {"reloc", "site", "kernel", NULL};
    static const char *const FLAGS[] = {"conservative", "late",     "in-allocator",
                                        "restored",     "replayed", NULL};
    const char *name = recorder->events->event_name(event->type);
    const char *cause = recorder->events->cause_name(event->cause);
    bool of_object = event->type & (RELTAP_EVENT_LOAD | RELTAP_EVENT_UNLOAD);
    line_begin(line, recorder->format, name, of_object ? name : cause, "i");
    line_key(line, "cause");
    line_word(line, cause);
    reltap_object object = {.size = sizeof object};
    if (of_object && recorder->events->find_object(event->address, &object) == 0) {
        line_key(line, "path");
        line_string(line, object.path, MAX_STRING);
    }
    if (event->address || event->length) {
        line_key(line, "address");
        line_address(line, (uintptr_t)event->address);
        line_number_field(line, "length", event->length);
    }
    add_bits(line, "source", event->source, SOURCES);
    add_bits(line, "flags", event->flags, FLAGS);
    add_caller(line, recorder, event->caller);
    end_record(line, recorder, recorder->format == FORMAT_PERFETTO ? mapped_bytes_after(event) : 0);
}

static void add_pointer(struct line *line, const void *pointer, bool is_string, size_t limit)
{
    char copy[MAX_STRING + 2];
    if (!pointer)
        text_add(&line->text, line->format == FORMAT_TEXT ? "NULL" : "null");
    else if (is_string && process_read_string(pointer, copy, sizeof copy))
        line_string(line, copy, limit < MAX_STRING ? limit : MAX_STRING);
    else
        line_address(line, (uintptr_t)pointer);
}

static void add_value(struct line *line, uint32_t type, reltap_value value, size_t limit)
{
    bool negative = type == RELTAP_TYPE_SIGNED && value.i < 0;
    if (type == RELTAP_TYPE_REAL) {
        line_real(line, value.d);
    } else if (type == RELTAP_TYPE_POINTER || type == RELTAP_TYPE_STRING) {
        add_pointer(line, value.p, type == RELTAP_TYPE_STRING, limit);
    } else {
        text_add(&line->text, negative ? "-" : "");
        text_number(&line->text, negative ? -value.u : value.u, 10, 1);
    }
}

static void begin_call(struct line *line, const struct recorder *recorder, const reltap_call *call,
                       bool returning)
{
    line_begin(line, recorder->format, returning ? "return" : "call", call->symbol,
               returning ? "E" : "B");
    if (line->format == FORMAT_PERFETTO)
        return;
    if (line->format == FORMAT_TEXT)
        text_add(&line->text, " ");
    else
        line_key(line, "function");
    line_word(line, call->symbol);
}

void record_call(struct line *line, const struct recorder *recorder, const reltap_call *call)
{
    bool json = recorder->format != FORMAT_TEXT;
    size_t strings = 0;
    for (uint32_t i = 0; i < call->count; i++)
        strings += call->types[i] == RELTAP_TYPE_STRING;
    begin_call(line, recorder, call, false);
    if (json)
        line_key(line, "arguments");
    text_add(&line->text, json ? "[" : "(");
    for (uint32_t i = 0; i < call->count; i++) {
        text_add(&line->text, !i ? "" : json ? "," : ", ");
        add_value(line, call->types[i], call->arguments[i], strings ? 2 * MAX_STRING / strings : 0);
    }
    text_add(&line->text, json ? "]" : ")");
    add_caller(line, recorder, call->caller);
    end_record(line, recorder, 0);
}

void record_return(struct line *line, const struct recorder *recorder, const reltap_call *call,
                   int error)
{
    begin_call(line, recorder, call, true);
    if (call->result_type != RELTAP_TYPE_VOID) {
        line_key(line, "result");
        add_value(line, call->result_type, call->result, MAX_STRING);
    }
    if (error)
        line_number_field(line, "errno", (uint64_t)error);
    end_record(line, recorder, 0);
}

void record_process(struct line *line, const struct recorder *recorder)
{
    line_begin(line, recorder->format, "process", "process_name", "M");
    line_key(line, "name");
    line_string(line, program_invocation_short_name, MAX_STRING);
    end_record(line, recorder, recorder->format == FORMAT_PERFETTO ? process_mapped_bytes() : 0);
}

void record_count(struct line *line, const struct recorder *recorder, const char *event,
                  const char *key, uint64_t count)
{
    line_begin(line, recorder->format, event, event, "i");
    line_number_field(line, key, count);
    end_record(line, recorder, 0);
}
