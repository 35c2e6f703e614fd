/* The stats plugin: counts events, and reports when it is closed or gets a last call. */
#include "base/sys.h"
#include "common/displaced.h"
#include "common/options.h"
#include "report.h"

#include <errno.h>
#include <stdbool.h>

struct stats {
    reltap_session *session;
    const reltap_events_service *events;
    const reltap_output_service *output;
    const reltap_reports_service *reports;
    reltap_output *out;
    reltap_subscription *subscription;
    uint32_t wanted; /* reltap_event_type bits */
    bool json, to_file, forked;
    uint64_t heard; /* events, if to_file; relaxed */
    struct tally tally;
    struct row rows[TALLY_CELLS];
};

/* 1 to 8, 10, 12, 14, 16, 20 and so on: each is at most a quarter more than the last. */
static bool is_milestone(uint64_t count)
{
    return count && count >> __builtin_ctzll(count) < 8;
}

/* A doubling is written whatever it costs, which can happen only a few dozen times. */
static void write_if_due(struct stats *stats, uint64_t count_in_row)
{
    enum { FEW = 16 };
    uint64_t heard = ADD(stats->heard, 1, RELAXED);
    if (heard >= FEW && !(heard & (heard - 1)))
        stats->reports->checkpoint(stats->out, RELTAP_CHECKPOINT_NOW);
    else if (is_milestone(count_in_row))
        stats->reports->checkpoint(stats->out, RELTAP_CHECKPOINT_IF_CHEAP);
}

static void on_event(const reltap_event *event, void *data)
{
    struct stats *stats = data;
    if (event->cause == RELTAP_CAUSE_FORK_CHILD) {
        tally_clear(&stats->tally);
        stats->forked = true;
        stats->heard = 0;
    }
    if (!(event->type & stats->wanted) || (event->flags & RELTAP_FLAG_REPLAYED))
        return;
    /* The loader's events have no caller worth naming: they go to the object concerned. */
    const void *place = event->cause == RELTAP_CAUSE_LOADER ? event->address : event->caller;
    reltap_object object = {.size = sizeof object};
    bool known = place && stats->events->find_object(place, &object) == 0;
    /* A release of everything has no meaningful size. */
    uint64_t bytes = event->address ? event->length : 0;
    uint64_t count = tally_add(&stats->tally, &(struct row){event->type, event->cause,
                                                            known ? object.path : NULL, 1, bytes});
    if (stats->to_file && event->type != RELTAP_EVENT_FORK)
        write_if_due(stats, count);
}

static void last_call(void *state, uint32_t occasion)
{
    struct stats *stats = state;
    struct report report = {stats->events,
                            stats->output,
                            stats->out,
                            stats->rows,
                            tally_rows(&stats->tally, stats->rows),
                            stats->tally.uncounted,
                            count_displaced(stats->events, stats->session)};
    /* A child on its way to exec has nothing to say, nor has a shell that only ran the program. */
    bool idle = true;
    uint64_t bytes = 0;
    for (size_t i = 0; i < report.count; i++) {
        idle &= report.rows[i].type == RELTAP_EVENT_FORK;
        bytes += report.rows[i].bytes;
    }
    if (idle && (stats->forked || stats->to_file) &&
        (occasion == RELTAP_LAST_QUICK_EXIT || occasion == RELTAP_LAST_EXEC))
        return;
    report.stamp = stats->reports->stamp(stats->out, bytes);
    (stats->json ? report_json : report_text)(&report);
    stats->output->send(stats->out);
}

static void close_stats(void *state)
{
    struct stats *stats = state;
    stats->events->unsubscribe(stats->subscription);
    last_call(stats, RELTAP_LAST_EXIT);
}

static int open_stats(const reltap_host *host, void **state)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    const reltap_memory_service *memory = host->query(RELTAP_SERVICE_MEMORY);
    const reltap_option_value *file = plugin->option(host->session, "file", 0);
    const reltap_option_value *format = plugin->option(host->session, "format", 0);
    reltap_pool *pool;
    int status = memory->open(host->session, &pool);
    if (status < 0)
        return status;
    struct stats *stats = *state = memory->allocate(pool, sizeof *stats);
    if (!stats)
        return -ENOMEM;
    stats->session = host->session;
    stats->events = host->query(RELTAP_SERVICE_EVENTS);
    stats->output = host->query(RELTAP_SERVICE_OUTPUT);
    stats->reports = host->query(RELTAP_SERVICE_REPORTS);
    stats->wanted = (uint32_t)plugin->option(host->session, "events", 0)->number;
    stats->to_file = file != NULL;
    stats->json = format ? format->number == 1 : stats->to_file;
    uint32_t flags = RELTAP_OUTPUT_REPORT | (stats->json ? 0 : RELTAP_OUTPUT_TEXT);
    status = stats->output->open(host->session, file ? file->text : NULL, flags, &stats->out);
    if (status < 0)
        return status;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = stats->wanted | RELTAP_EVENT_FORK,
                                        .callback = on_event,
                                        .data = stats};
    return stats->events->subscribe(host->session, &options, &stats->subscription);
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "file", NULL, FILE_HELP, NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_CHOICE, "format", NULL, "by default json for a file",
     "text|json"},
    {sizeof *OPTIONS, RELTAP_OPTION_SET, "events", USUAL_EVENTS, "what to count", EVENT_CHOICES},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "stats",
    .version = RELTAP_VERSION,
    .summary = "counts events and bytes by cause and calling object",
    .options = OPTIONS,
    .open = open_stats,
    .close = close_stats,
    .last_call = last_call,
};
