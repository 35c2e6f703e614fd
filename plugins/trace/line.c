#include "line.h"

#include "base/sys.h"

#include <math.h>

#include <time.h>
#include <unistd.h>

void format_header(struct text *text, enum format format, const char *run)
{
    static const char *const AROUND[][2] = {
        [FORMAT_TEXT] = {"# reltap trace, run ", "\n"},
        [FORMAT_JSONL] = {"{\"event\":\"trace\",\"schema_version\":1,\"run\":\"", "\"}\n"},
        [FORMAT_PERFETTO] = {"[{\"name\":\"reltap\",\"cat\":\"trace\",\"ph\":\"M\",\"ts\":0,"
                             "\"pid\":0,\"tid\":0,\"args\":{\"run\":\"",
                             "\"}}\n"},
    };
    text_add(text, AROUND[format][0]);
    text_add(text, run);
    text_add(text, AROUND[format][1]);
}

const char *format_trailer(enum format format)
{
    return format == FORMAT_PERFETTO ? "]\n" : "";
}

static void add_number(struct line *line, const char *before, uint64_t number, unsigned digits)
{
    text_add(&line->text, before);
    text_number(&line->text, number, 10, digits);
}

static void add_ids(struct line *line, const char *before_pid, const char *before_tid)
{
    add_number(line, before_pid, (uint64_t)line->pid, 1);
    add_number(line, before_tid, (uint64_t)line->tid, 1);
}

/* Its comma comes first, so that the array can be closed after any line. */
static void begin_trace_event(struct line *line, const char *event, const char *title,
                              const char *phase)
{
    text_add(&line->text, ",{\"name\":");
    line_word(line, title);
    line_key(line, "cat");
    line_word(line, event);
    line_key(line, "ph");
    line_word(line, phase);
    add_number(line, ",\"ts\":", line->time / 1000, 1);
    add_number(line, ".", line->time % 1000, 3);
    add_ids(line, ",\"pid\":", ",\"tid\":");
    text_add(&line->text, ",\"args\":{");
}

void line_begin(struct line *line, enum format format, const char *event, const char *title,
                const char *phase)
{
    enum { BILLION = 1000000000 };
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    line->format = format;
    line->pid = getpid();
    line->tid = (pid_t)sys2(SYS_gettid, 0, 0);
    line->time = (uint64_t)now.tv_sec * BILLION + (uint64_t)now.tv_nsec;
    line->text = text_in(line->buffer, sizeof line->buffer);
    if (format == FORMAT_PERFETTO) {
        begin_trace_event(line, event, title, phase);
        return;
    }
    add_number(line, format == FORMAT_JSONL ? "{\"time\":" : "", line->time / BILLION, 1);
    add_number(line, ".", line->time % BILLION, 9);
    if (format == FORMAT_JSONL)
        add_ids(line, ",\"pid\":", ",\"tid\":");
    else
        add_ids(line, " ", "/");
    text_add(&line->text, format == FORMAT_JSONL ? ",\"event\":" : " ");
    line_word(line, event);
}

void line_key(struct line *line, const char *key)
{
    bool json = line->format != FORMAT_TEXT, first = line->buffer[line->text.length - 1] == '{';
    text_add(&line->text, !json ? " " : first ? "\"" : ",\"");
    text_add(&line->text, key);
    text_add(&line->text, json ? "\":" : "=");
}

void line_string(struct line *line, const char *string, size_t limit)
{
    text_add(&line->text, "\"");
    text_escaped(&line->text, string, line->format != FORMAT_TEXT, limit);
    text_add(&line->text, "\"");
}

void line_word(struct line *line, const char *word)
{
    if (line->format == FORMAT_TEXT)
        text_escaped(&line->text, word, false, MAX_STRING);
    else
        line_string(line, word, MAX_STRING);
}

/* A string in JSON, whose readers may keep only 53 bits of a number. */
void line_address(struct line *line, uint64_t address)
{
    char buffer[24];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "0x");
    text_number(&text, address, 16, 1);
    line_word(line, buffer);
}

/* To nine decimals. printf may allocate, and follows the program's locale. */
void line_real(struct line *line, double real)
{
    if (!isfinite(real)) {
        line_word(line, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    long double size = real < 0 ? -real : real;
    int exponent = 0;
    if (size >= 1e9 || (size > 0 && size < 1e-3)) {
        for (; size >= 10; exponent++)
            size /= 10;
        for (; size < 1; exponent--)
            size *= 10;
    }
    uint64_t scaled = (uint64_t)(size * 1e9 + 0.5), fraction = scaled % 1000000000;
    unsigned digits = 9;
    for (; digits > 1 && fraction % 10 == 0; digits--)
        fraction /= 10;
    add_number(line, real < 0 ? "-" : "", scaled / 1000000000, 1);
    add_number(line, ".", fraction, digits);
    if (exponent)
        add_number(line, exponent < 0 ? "e-" : "e", (uint64_t)__builtin_abs(exponent), 1);
}

void line_number_field(struct line *line, const char *key, uint64_t number)
{
    line_key(line, key);
    text_number(&line->text, number, 10, 1);
}

void line_end(struct line *line, uint64_t mapped_bytes)
{
    static const char *const ENDS[] = {
        [FORMAT_TEXT] = "\n", [FORMAT_JSONL] = "}\n", [FORMAT_PERFETTO] = "}}\n"};
    if (line->format == FORMAT_PERFETTO && mapped_bytes) {
        text_add(&line->text, "}}");
        begin_trace_event(line, "memory", "mapped", "C");
        line_number_field(line, "bytes", mapped_bytes);
    }
    text_add(&line->text, ENDS[line->format]);
}
