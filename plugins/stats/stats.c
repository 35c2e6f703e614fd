/* The stats plugin: counts events, and reports when it is closed or the process exits. */
#include "common/events.h"
#include "common/held.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

struct stats {
    reltap_session *session;
    const reltap_events_service *events;
    const reltap_log_service *log;
    reltap_subscription *subscription;
    _Atomic uint32_t wanted; /* reltap_event_type bits; 0 once the report is begun */
    bool json;
    struct held standard_error;
    struct file_name name;
    struct tally tally;
    struct row rows[TALLY_CELLS];
};

static void on_event(const reltap_event *event, void *data)
{
    struct stats *stats = data;
    if (event->cause == RELTAP_CAUSE_FORK_CHILD) {
        tally_clear(&stats->tally);
        held_drop(&stats->standard_error);
    }
    if (!(event->type & stats->wanted) || (event->flags & RELTAP_FLAG_REPLAYED))
        return;
    /* The loader's events have no caller worth naming: they go to the object concerned. */
    const void *place = event->cause == RELTAP_CAUSE_LOADER ? event->address : event->caller;
    reltap_object object = {.size = sizeof object};
    bool known = place && stats->events->find_object(place, &object) == 0;
    /* A release of everything has no meaningful size. */
    uint64_t bytes = event->address ? event->length : 0;
    tally_add(&stats->tally,
              &(struct row){event->type, event->cause, known ? object.path : NULL, 1, bytes});
}

static int write_all(int descriptor, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        long count = write_quietly(descriptor, bytes + done, length - done, -1);
        if (count < 0 && count != -EINTR)
            return (int)count;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

/* Of several processes that are given one name, the last to exit leaves its whole report. */
static int write_file(const char *path, const char *bytes, size_t length)
{
    /* O_NONBLOCK: opening a FIFO with no reader would never return. */
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
    if (file < 0)
        return -errno;
    fcntl(file, F_SETFL, O_APPEND);
    int status = 0;
    if (!file_name_is_stream(path)) {
        flock(file, LOCK_EX);
        if (ftruncate(file, 0) != 0 && errno != EINVAL)
            status = -errno;
    }
    if (status == 0)
        status = write_all(file, bytes, length);
    return close(file) != 0 && status == 0 ? -errno : status;
}

static void deliver(struct stats *stats, const char *bytes, size_t length)
{
    if (!stats->name.pattern) {
        write_all(held_get(&stats->standard_error), bytes, length);
        return;
    }
    char path[PATH_MAX], message[PATH_MAX + 128];
    int status = file_name_expand(&stats->name, path) ? -EINVAL : write_file(path, bytes, length);
    if (status < 0) {
        snprintf(message, sizeof message, "stats cannot write %s: %s", path, strerror(-status));
        stats->log->message(stats->session, RELTAP_LOG_ERROR, message);
    }
}

/* The report goes out in one write, so that processes do not mix their lines. */
static void finish(void *state)
{
    struct stats *stats = state;
    stats->wanted = 0;
    struct report report = {stats->events, &stats->name, stats->rows,
                            tally_rows(&stats->tally, stats->rows), stats->tally.uncounted};
    char *bytes = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&bytes, &length);
    if (out)
        (stats->json ? report_json : report_text)(&report, out);
    if (out && fclose(out) == 0)
        deliver(stats, bytes, length);
    else
        stats->log->message(stats->session, RELTAP_LOG_ERROR, "stats has no memory for its report");
    free(bytes);
}

static void free_stats(struct stats *stats)
{
    held_drop(&stats->standard_error);
    munmap(stats, sizeof *stats);
}

static void close_stats(void *state)
{
    struct stats *stats = state;
    stats->events->unsubscribe(stats->subscription);
    finish(stats);
    free_stats(stats);
}

/* Better to hear of a bad name now than when the job is over. */
static int check_file(const struct file_name *name, const reltap_plugin_service *plugin)
{
    char path[PATH_MAX], message[PATH_MAX + 128];
    const char *problem = file_name_expand(name, path);
    if (problem)
        return plugin->set_error(-EINVAL, problem);
    struct stat about;
    int error = stat(path, &about) == 0 && S_ISDIR(about.st_mode) ? EISDIR : 0;
    if (!error && access(path, W_OK) != 0)
        error = errno;
    char *slash = strrchr(path, '/');
    if (error == ENOENT && slash) {
        slash[1] = '\0';
        error = access(path, W_OK | X_OK) == 0 ? 0 : errno;
    }
    snprintf(message, sizeof message, "cannot write to %s: %s", path, strerror(error));
    return error ? plugin->set_error(-error, message) : 0;
}

static int start(struct stats *stats, const reltap_host *host)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    const reltap_option_value *file = plugin->option(host->session, "file", 0);
    const reltap_option_value *format = plugin->option(host->session, "format", 0);
    stats->session = host->session;
    stats->events = host->query(RELTAP_SERVICE_EVENTS);
    stats->log = host->query(RELTAP_SERVICE_LOG);
    stats->wanted = (uint32_t)plugin->option(host->session, "events", 0)->number;
    stats->json = format ? format->number == 1 : file != NULL;
    stats->standard_error.descriptor = -1;
    file_name_init(&stats->name, file ? file->text : NULL);
    if (!file)
        held_take_stderr(&stats->standard_error);
    int status = file ? check_file(&stats->name, plugin) : 0;
    if (status < 0)
        return status;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = stats->wanted | RELTAP_EVENT_FORK,
                                        .callback = on_event,
                                        .data = stats};
    return stats->events->subscribe(host->session, &options, &stats->subscription);
}

static int open_stats(const reltap_host *host, void **state)
{
    /* Not calloc: most of it is never touched, and a block this large would move glibc's mmap
     * threshold, and with it what is being counted. */
    *state = mmap(NULL, sizeof(struct stats), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                  -1, 0);
    if (*state == MAP_FAILED)
        return -errno;
    int status = start(*state, host);
    if (status < 0)
        free_stats(*state);
    return status;
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "file", NULL,
     "write here and not to standard error; " FILE_NAME_HELP, NULL},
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
    .at_exit = finish,
};
