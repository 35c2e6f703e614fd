/* The heap plugin: which call stacks held the memory at its peak, and which still do. */
#include "heap.h"

#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

static bool read_resident(const char *line, void *argument)
{
    struct findings *findings = argument;
    const char *digits = line + strcspn(line, "0123456789");
    if (strncmp(line, "VmHWM:", 6) == 0)
        findings->peak_resident = 1024 * (int64_t)proc_number(&digits, 10);
    else if (strncmp(line, "VmRSS:", 6) == 0)
        findings->resident = 1024 * (int64_t)proc_number(&digits, 10);
    return !findings->resident;
}

/* A shell's child allocates a little on its way to exec, which nobody wants to hear. */
static bool has_news(const struct heap *heap, const struct profile *profile, uint32_t occasion)
{
    enum { LITTLE = 256 << 10 };
    int64_t peak = LOAD(profile->ledger.peak_bytes, RELAXED) +
                   LOAD(profile->mappings.ledger.peak_bytes, RELAXED);
    return profile->generation == heap->first_generation ||
           peak > (occasion == RELTAP_LAST_EXEC ? LITTLE : 0);
}

static void last_call(void *state, uint32_t occasion)
{
    struct heap *heap = state;
    const struct memory *memory = &heap->services.memory;
    struct profile *profile = profile_of(heap);
    if (!profile || !has_news(heap, profile, occasion))
        return;
    struct findings findings = {ledger_snapshot(&profile->ledger, memory),
                                ledger_snapshot(&profile->mappings.ledger, memory),
                                .displaced = count_displaced(heap->services.events, heap->session),
                                .origin.size = sizeof findings.origin};
    proc_each_line("/proc/thread-self/status", read_resident, &findings);
    heap->output->get_info(heap->out, &findings.origin);
    bool has_rows = findings.heap.rows && findings.mapped.rows;
    if (has_rows || !heap->to_file) { /* an earlier profile is better than an empty one */
        (heap->to_file ? write_pprof : write_summary)(heap, &findings);
        heap->output->send(heap->out);
    }
    deallocate(memory, findings.heap.rows);
    deallocate(memory, findings.mapped.rows);
    if (occasion < RELTAP_LAST_REQUEST && (!has_rows || LOAD(profile->ledger.incomplete, RELAXED) ||
                                           LOAD(profile->mappings.ledger.incomplete, RELAXED)))
        heap->log->message(heap->session, RELTAP_LOG_WARNING,
                           "heap left out some allocations: it ran out of memory, or a thread was "
                           "stopped inside it");
}

static void close_heap(void *state)
{
    const struct heap *heap = state;
    for (size_t i = 0; i < COUNT(heap->subscriptions); i++)
        heap->services.events->unsubscribe(heap->subscriptions[i]);
    last_call(state, RELTAP_LAST_EXIT);
}

/* Now, since the program may overwrite its arguments or change its root. */
static void note_program(struct heap *heap)
{
    const struct services *services = &heap->services;
    reltap_object program = {.size = sizeof program};
    services->events->find_object((void *)getauxval(AT_ENTRY), &program);
    heap->program = services->modules->find(services->unwinder, program.address);
    heap->program_bias = program.bias;
    long file = sys_open("/proc/thread-self/cmdline", O_RDONLY);
    if (file < 0)
        return;
    long length = sys3(SYS_read, file, (long)heap->command, sizeof heap->command - 1);
    sys2(SYS_close, file, 0);
    for (long i = 0; i < length - 1; i++)
        if (!heap->command[i])
            heap->command[i] = ' ';
}

static int read_options(struct heap *heap, const reltap_plugin_service *plugin)
{
    const reltap_option_value *interval = plugin->option(heap->session, "interval", 0);
    heap->sample = plugin->option(heap->session, "sample", 0)->number;
    heap->top = plugin->option(heap->session, "top", 0)->number;
    if (heap->sample > UINT64_C(1) << 40)
        return plugin->set_error(-EINVAL, "sample must be 1TiB at most");
    if (interval && !schedule_parse(interval->text, &heap->interval))
        return plugin->set_error(-EINVAL, "interval must be a time such as 30s, 500ms or 10min");
    const reltap_option_value *file = plugin->option(heap->session, "file", 0);
    heap->to_file = file != NULL;
    return heap->output->open(heap->session, file ? file->text : NULL,
                              RELTAP_OUTPUT_REPORT | (file ? 0 : RELTAP_OUTPUT_TEXT), &heap->out);
}

static int listen(struct heap *heap)
{
    reltap_subscribe_options options[] = {
        {.size = sizeof *options,
         .events =
             RELTAP_EVENT_MAP | RELTAP_EVENT_PROTECT | RELTAP_EVENT_RELEASE | RELTAP_EVENT_UNLOAD,
         .callback = record_pages,
         .data = heap},
        {.size = sizeof *options,
         .events = RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE,
         .callback = record_block,
         .data = heap,
         .sample_bytes = heap->sample},
    };
    int status = 0;
    for (size_t i = 0; status == 0 && i < COUNT(options); i++)
        status =
            heap->services.events->subscribe(heap->session, &options[i], &heap->subscriptions[i]);
    return status;
}

static int open_heap(const reltap_host *host, void **state)
{
    reltap_session *session = host->session;
    struct services services = {.memory.service = host->query(RELTAP_SERVICE_MEMORY),
                                .events = host->query(RELTAP_SERVICE_EVENTS),
                                .stacks = host->query(RELTAP_SERVICE_STACKS),
                                .modules = host->query(RELTAP_SERVICE_MODULES)};
    int status = services.memory.service->open(session, &services.memory.pool);
    if (status < 0)
        return status;
    struct heap *heap = *state = allocate(&services.memory, sizeof *heap);
    if (!heap)
        return -ENOMEM;
    *heap = (struct heap){.session = session,
                          .services = services,
                          .log = host->query(RELTAP_SERVICE_LOG),
                          .output = host->query(RELTAP_SERVICE_OUTPUT),
                          .reports = host->query(RELTAP_SERVICE_REPORTS),
                          .threads = host->query(RELTAP_SERVICE_THREADS),
                          .first_generation = fork_generation()};
    reltap_storage_options storage = {.size = sizeof storage, .bytes = sizeof(struct thread_state)};
    if ((status = read_options(heap, host->query(RELTAP_SERVICE_PLUGIN))) < 0 ||
        (status = heap->threads->open(session, &storage, &heap->storage)) < 0 ||
        (status = services.stacks->open(session, &heap->services.unwinder)) < 0)
        return status;
    note_program(heap);
    return profile_of(heap) ? listen(heap) : -ENOMEM;
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "file", NULL,
     "write a profile for pprof here; %p, %h, %r and %j give the pid, host, rank and job", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "interval", NULL,
     "also write a numbered profile this often, such as 30s", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "sample", "0",
     "record one allocation for about this many bytes, such as 512k; 0 records all", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "top", "10",
     "how many stacks to print in each list, with no file", NULL},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "heap",
    .version = RELTAP_VERSION,
    .summary = "profiles the heap and anonymous mappings by call stack, for pprof or as a summary",
    .options = OPTIONS,
    .open = open_heap,
    .close = close_heap,
    .last_call = last_call,
};
