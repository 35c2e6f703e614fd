/* A plugin to start from. It counts large releases, and says how many at the end. */
#include <reltap/plugin.h>

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>

struct counter {
    const reltap_threads_service *threads;
    const reltap_output_service *output;
    reltap_storage *storage;
    reltap_output *out;
    uint64_t from;
    _Atomic uint64_t of_dead_threads;
};

/* Each thread counts in a block of its own, so that threads do not slow each other down. */
struct thread_counts {
    _Atomic uint64_t releases;
};

/* This may run inside malloc or a signal handler: no locks, malloc, stdio or __thread. */
static void on_release(const reltap_event *event, void *data)
{
    struct counter *counter = data;
    struct thread_counts *counts = counter->threads->get(counter->storage);
    if (counts && event->length >= counter->from)
        counts->releases++;
}

static void add_up(void *block, void *total)
{
    *(_Atomic uint64_t *)total += ((struct thread_counts *)block)->releases;
}

/* However the process ends. The same rules hold as in on_release. */
static void report(void *state, uint32_t occasion)
{
    struct counter *counter = state;
    _Atomic uint64_t total = counter->of_dead_threads;
    counter->threads->each(counter->storage, add_up, (void *)&total);
    counter->output->print(counter->out, "template: %" PRIu64 " large releases\n", (uint64_t)total);
    counter->output->send(counter->out);
}

/* The host ends the subscription, closes the output and frees the memory. */
static void close_counter(void *state)
{
    report(state, RELTAP_LAST_EXIT);
}

static int open_counter(const reltap_host *host, void **state)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    const reltap_memory_service *memory = host->query(RELTAP_SERVICE_MEMORY);
    const reltap_events_service *events = host->query(RELTAP_SERVICE_EVENTS);
    reltap_pool *pool;
    int status = memory->open(host->session, &pool);
    if (status < 0)
        return status;
    struct counter *counter = *state = memory->allocate(pool, sizeof *counter);
    if (!counter)
        return plugin->set_error(-ENOMEM, "no memory for the counter");
    counter->threads = host->query(RELTAP_SERVICE_THREADS);
    counter->output = host->query(RELTAP_SERVICE_OUTPUT);
    counter->from = plugin->option(host->session, "from", 0)->number;

    const reltap_option_value *file = plugin->option(host->session, "file", 0);
    status = counter->output->open(host->session, file ? file->text : NULL, RELTAP_OUTPUT_REPORT,
                                   &counter->out);
    if (status < 0)
        return status;

    reltap_storage_options storage = {.size = sizeof storage,
                                      .bytes = sizeof(struct thread_counts),
                                      .retire = add_up,
                                      .data = (void *)&counter->of_dead_threads};
    status = counter->threads->open(host->session, &storage, &counter->storage);
    if (status < 0)
        return status;

    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE,
                                        .callback = on_release,
                                        .data = counter};
    return events->subscribe(host->session, &options, NULL);
}

static const reltap_option OPTIONS[] = {
    {.size = sizeof(reltap_option),
     .type = RELTAP_OPTION_SIZE,
     .name = "from",
     .fallback = "64k",
     .help = "the smallest release to count"},
    {.size = sizeof(reltap_option),
     .type = RELTAP_OPTION_TEXT,
     .name = "file",
     .help = "report here and not to standard error"},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "template",
    .version = "0.1",
    .summary = "counts large releases",
    .options = OPTIONS,
    .open = open_counter,
    .close = close_counter,
    .last_call = report,
};
