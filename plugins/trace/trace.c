/* The trace plugin: a line for each event, and for each call of the functions that it is given. */
#include "base/rank.h"
#include "base/sys.h"
#include "base/write.h"
#include "common/displaced.h"
#include "common/options.h"
#include "prototypes.h"
#include "record.h"
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { WRITER_AUTO, WRITER_INLINE, WRITER_THREAD };
enum { MIN_BUFFER = 2 * MAX_LINE, MAX_BUFFER = 1 << 30, MAX_CALLS = 256 };

struct trace {
    reltap_session *session;
    const reltap_plugin_service *plugin;
    const reltap_hooks_service *hooks;
    const reltap_log_service *log;
    struct recorder recorder;
    reltap_subscription *subscription;
    reltap_hook *calls[MAX_CALLS];
    size_t call_count;
    uint32_t wanted; /* reltap_event_type bits */
    atomic_bool ended;
    _Atomic uint64_t dropped;
    _Atomic uint64_t unreported; /* those that no "dropped" record tells of yet */
    bool owes_trailer;           /* this process began a stream */
    struct writer writer;
};

static bool add_line(struct trace *trace, const struct line *line)
{
    return !line->text.overflowed && writer_add(&trace->writer, line->buffer, line->text.length);
}

/* It reuses `line`, to spare the stack. */
static void emit(struct trace *trace, struct line *line)
{
    struct queue *queue = &trace->writer.queue;
    if (trace->ended)
        return;
    if (!add_line(trace, line)) {
        trace->unreported++;
        if (trace->dropped++ == 0)
            trace->plugin->set_state(trace->session, RELTAP_PLUGIN_ACTIVE, "has dropped records");
    } else if (trace->unreported && queue_used(queue) < queue->capacity / 4) {
        uint64_t count = atomic_exchange(&trace->unreported, 0);
        record_count(line, &trace->recorder, "dropped", "dropped", count);
        if (count && !add_line(trace, line))
            trace->unreported += count;
    }
}

static int open_sink(struct trace *trace, const char *file)
{
    struct sink *sink = &trace->writer.sink;
    int status = sink_open(sink, trace->session, file, trace->recorder.format);
    if (sink->error) {
        char message[256];
        snprintf(message, sizeof message, "cannot write to %s: %s", file, strerror(sink->error));
        trace->plugin->set_error(status, message);
    }
    /* Text on a stream is read by people, who need no header. */
    trace->owes_trailer = !sink->is_file && trace->recorder.format != FORMAT_TEXT;
    if (status == 0 && trace->owes_trailer)
        writer_add(&trace->writer, sink->header, strlen(sink->header));
    return status;
}

static void announce_process(struct trace *trace)
{
    struct line line;
    record_process(&line, &trace->recorder);
    emit(trace, &line);
}

static void restart_in_child(struct trace *trace)
{
    writer_reset(&trace->writer);
    trace->dropped = 0;
    trace->unreported = 0;
    trace->owes_trailer = false;
    announce_process(trace);
}

static void on_event(const reltap_event *event, void *data)
{
    struct trace *trace = data;
    if (event->cause == RELTAP_CAUSE_FORK_CHILD && !trace->ended)
        restart_in_child(trace);
    if (!(event->type & trace->wanted))
        return;
    /* A handler that jumped out would leave a line half queued, and the file locked. */
    uint64_t mask = sys_block_signals();
    struct line line;
    record_event(&line, &trace->recorder, event);
    emit(trace, &line);
    sys_mask_signals(mask);
}

/* Unless open creates a file it is given no mode, and the register holds whatever it last did. */
static void clear_unused_mode(reltap_call *call)
{
    const char *rest = strncmp(call->symbol, "open", 4) == 0 ? call->symbol + 4 : "-";
    uint32_t mode = strncmp(rest, "at", 2) == 0 ? 3 : 2;
    rest += mode == 3 ? 2 : 0;
    if ((!*rest || strcmp(rest, "64") == 0) && call->count > mode &&
        !(call->arguments[mode - 1].u & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))))
        call->arguments[mode].u = 0;
}

static void before_call(reltap_call *call, void *data)
{
    struct trace *trace = data;
    struct line line;
    call->scratch.i = call->error;
    clear_unused_mode(call);
    record_call(&line, &trace->recorder, call);
    emit(trace, &line);
}

static void after_call(reltap_call *call, void *data)
{
    struct trace *trace = data;
    struct line line;
    bool failed = call->error != call->scratch.i ||
                  (call->result_type == RELTAP_TYPE_SIGNED && call->result.i == -1);
    record_return(&line, &trace->recorder, call, failed ? call->error : 0);
    emit(trace, &line);
}

/* Tracing this plugin's own calls would have no end. */
static int is_another_object(const reltap_object *object, void *data)
{
    return (uintptr_t)is_another_object - (uintptr_t)object->address >= object->length;
}

static void warn_of_losses(const struct trace *trace, uint64_t lost)
{
    char message[128];
    const struct sink *sink = &trace->writer.sink;
    snprintf(message, sizeof message, "trace dropped %" PRIu64 " records: %s", lost,
             sink->error          ? error_text(sink->error)
             : sink_is_gone(sink) ? "its file was closed and cannot be opened again"
                                  : "they came faster than they could be written");
    trace->log->message(trace->session, RELTAP_LOG_WARNING, message);
}

static void finish(struct trace *trace)
{
    struct writer *writer = &trace->writer;
    trace->ended = true;
    writer->in_background = false;
    if (writer_flush(writer)) {
        struct line line;
        uint64_t displaced = count_displaced(trace->recorder.events, trace->session);
        record_count(&line, &trace->recorder, "displaced", "slots", displaced);
        if (displaced)
            add_line(trace, &line);
        record_count(&line, &trace->recorder, "end", "dropped", trace->dropped);
        add_line(trace, &line);
        if (trace->owes_trailer && *writer->sink.trailer)
            writer_add(writer, writer->sink.trailer, strlen(writer->sink.trailer));
        writer_flush(writer);
    }
    uint64_t left = writer_abandon(writer);
    /* If it is standard error that takes no more, a warning would only block. */
    if (trace->dropped + left && !(left && writer->sink.is_standard))
        warn_of_losses(trace, trace->dropped + left);
}

static void last_call(void *state, uint32_t occasion)
{
    struct trace *trace = state;
    if (occasion == RELTAP_LAST_EXIT || occasion == RELTAP_LAST_QUICK_EXIT ||
        occasion == RELTAP_LAST_FATAL)
        finish(trace);
    else
        writer_flush(&trace->writer);
}

static void stop_listening(struct trace *trace)
{
    while (trace->call_count)
        trace->hooks->remove_hook(trace->calls[--trace->call_count]);
    if (trace->subscription)
        trace->recorder.events->unsubscribe(trace->subscription);
}

static void close_trace(void *state)
{
    struct trace *trace = state;
    stop_listening(trace);
    writer_stop_thread(&trace->writer);
    finish(trace);
}

static const reltap_option_value *option(const struct trace *trace, const char *name, size_t index)
{
    return trace->plugin->option(trace->session, name, (uint32_t)index);
}

static enum format choose_format(const struct trace *trace, const char *file)
{
    const reltap_option_value *format = option(trace, "format", 0);
    const char *suffix = file ? strrchr(file, '.') : NULL;
    if (format)
        return (enum format)format->number;
    if (suffix && strcasecmp(suffix, ".jsonl") == 0)
        return FORMAT_JSONL;
    return suffix && strcasecmp(suffix, ".json") == 0 ? FORMAT_PERFETTO : FORMAT_TEXT;
}

static int open_output(struct trace *trace, const char *file)
{
    int status = open_sink(trace, file);
    if (status < 0)
        return status;
    trace->ended = false;
    announce_process(trace);
    uint64_t choice = option(trace, "writer", 0)->number;
    if (choice == WRITER_THREAD || (choice == WRITER_AUTO && sink_is_remote(&trace->writer.sink)))
        writer_start_thread(&trace->writer);
    return 0;
}

static int hook_call(struct trace *trace, const char *typed)
{
    const reltap_option_value *callers = option(trace, "callers", 0);
    char signature[MAX_SIGNATURE];
    if (trace->call_count == MAX_CALLS)
        return trace->plugin->set_error(-E2BIG, "call may be given 256 times at most");
    if (!prototype_complete(typed, signature))
        return trace->plugin->set_error(-EINVAL, signature);
    reltap_signature_options options = {.size = sizeof options,
                                        .signature = signature,
                                        .flags = RELTAP_HOOK_ALIASES | RELTAP_HOOK_BLOCK_SIGNALS,
                                        .before = before_call,
                                        .after = after_call,
                                        .data = trace,
                                        .callers = callers ? callers->text : NULL,
                                        .accept = is_another_object};
    int status = trace->hooks->add_signature_hook(trace->session, &options,
                                                  &trace->calls[trace->call_count]);
    trace->call_count += status == 0;
    return status;
}

static int start(struct trace *trace)
{
    const reltap_option_value *call, *given = option(trace, "file", 0);
    const char *file = given ? given->text : NULL;
    trace->recorder.format = choose_format(trace, file);
    trace->wanted = (uint32_t)option(trace, "events", 0)->number;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = trace->wanted | RELTAP_EVENT_FORK,
                                        .callback = on_event,
                                        .data = trace};
    /* The hooks come first and stay silent, so that a bad signature leaves the file alone. */
    trace->ended = true;
    int status = 0;
    for (size_t i = 0; status == 0 && (call = option(trace, "call", i)); i++)
        status = hook_call(trace, call->text);
    if (status == 0)
        status = open_output(trace, file);
    if (status == 0)
        status = trace->recorder.events->subscribe(trace->session, &options, &trace->subscription);
    return status;
}

static int open_trace(const reltap_host *host, void **state)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    uint64_t asked = plugin->option(host->session, "buffer", 0)->number;
    if (asked < MIN_BUFFER || asked > MAX_BUFFER)
        return plugin->set_error(-EINVAL, "buffer must be from 4KiB to 1GiB");
    size_t capacity = MIN_BUFFER;
    while (capacity < asked)
        capacity *= 2;
    const reltap_memory_service *memory = host->query(RELTAP_SERVICE_MEMORY);
    reltap_pool *pool;
    int status = memory->open(host->session, &pool);
    if (status < 0)
        return status;
    struct trace *trace = memory->allocate(pool, sizeof *trace);
    if (!trace || !(trace->writer.queue.bytes = memory->allocate(pool, capacity)))
        return -ENOMEM;
    trace->session = host->session;
    trace->plugin = plugin;
    trace->hooks = host->query(RELTAP_SERVICE_HOOKS);
    trace->log = host->query(RELTAP_SERVICE_LOG);
    trace->recorder.events = host->query(RELTAP_SERVICE_EVENTS);
    trace->recorder.rank = mpi_rank();
    trace->writer.queue.capacity = capacity;
    trace->writer.sink.service = host->query(RELTAP_SERVICE_OUTPUT);
    *state = trace;
    status = start(trace);
    if (status < 0) {
        stop_listening(trace);
        writer_stop_thread(&trace->writer);
    }
    return status;
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "file", NULL, FILE_HELP, NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_CHOICE, "format", NULL,
     "by default jsonl for a .jsonl file and perfetto for .json", FORMAT_CHOICES},
    {sizeof *OPTIONS, RELTAP_OPTION_SET, "events", USUAL_EVENTS, "what to trace", EVENT_CHOICES},
    {sizeof *OPTIONS, RELTAP_OPTION_LIST, "call", NULL,
     "also trace a function, such as open or int unlink(str); may be repeated", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "callers", NULL,
     "trace only the calls from objects that match this glob", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "buffer", "4MiB",
     "room for records that cannot be written yet", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_CHOICE, "writer", "auto",
     "who writes; auto is thread on a network file system", "auto|inline|thread"},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "trace",
    .version = RELTAP_VERSION,
    .summary = "logs events and function calls as text, JSON Lines or for Perfetto",
    .options = OPTIONS,
    .open = open_trace,
    .close = close_trace,
    .last_call = last_call,
};
