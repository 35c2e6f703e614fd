/* A plugin to start from. It counts large releases, and says how many at the end. */
#include <reltap/plugin.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct counter {
    const reltap_events_service *events;
    reltap_subscription *subscription;
    uint64_t from;
    atomic_ulong releases;
};

/* This may run inside malloc or a signal handler: no locks, no allocation, no stdio. */
static void on_release(const reltap_event *event, void *data)
{
    struct counter *counter = data;
    if (event->length >= counter->from)
        counter->releases++;
}

static int open_counter(const reltap_host *host, void **state)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    struct counter *counter = calloc(1, sizeof *counter);
    if (!counter)
        return plugin->set_error(-ENOMEM, "no memory for the counter");
    counter->events = host->query(RELTAP_SERVICE_EVENTS);
    counter->from = plugin->option(host->session, "from", 0)->number;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE,
                                        .callback = on_release,
                                        .data = counter};
    int status = counter->events->subscribe(host->session, &options, &counter->subscription);
    if (status < 0)
        free(counter);
    else
        *state = counter;
    return status;
}

static void report(void *state)
{
    struct counter *counter = state;
    fprintf(stderr, "template: %lu large releases\n", atomic_load(&counter->releases));
}

static void close_counter(void *state)
{
    struct counter *counter = state;
    counter->events->unsubscribe(counter->subscription); /* first: it waits for on_release */
    report(counter);
    free(counter);
}

static const reltap_option OPTIONS[] = {
    {.size = sizeof(reltap_option),
     .type = RELTAP_OPTION_SIZE,
     .name = "from",
     .fallback = "64k",
     .help = "the smallest release to count"},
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
    .at_exit = report,
};
