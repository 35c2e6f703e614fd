#include "import/reporter.h"

#include "base/proc.h"
#include "base/rank.h"
#include "import/accounts.h"

#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_plugin(const char *path)
{
    return fnmatch("*/reltap/@(mpi|openmpi|libfabric|ucx).so*", path, FNM_EXTMATCH) == 0;
}

/* Python's wheels bundle libraries under names such as libfabric-1a2b3c.so. */
static bool is_mpi_library(const char *path)
{
    static const char NAMES[] = "lib@(mpi[-._]|mpich|oshmem|open-pal|fabric|uc[mpst][-.])*";
    return fnmatch(NAMES, basename(path), FNM_EXTMATCH) == 0 && !is_plugin(path);
}

struct ancestor {
    bool is_launcher, has_mpi, has_plugin;
};

static bool read_name(const char *line, void *ancestor)
{
    ((struct ancestor *)ancestor)->is_launcher = is_launcher(line);
    return false;
}

static bool read_mapping(const char *line, void *argument)
{
    struct ancestor *ancestor = argument;
    ancestor->has_mpi |= is_mpi_library(line);
    ancestor->has_plugin |= is_plugin(line);
    return !ancestor->has_mpi || !ancestor->has_plugin;
}

/* A script that starts the real program has no MPI library, so that program is no rank's child.
 * Nor are the ranks of a launcher that a rank has started. */
static bool is_child_of_rank(void)
{
    for (long pid = getppid(); pid > 0; pid = proc_stat_field_of((int)pid, STAT_PARENT)) {
        struct ancestor ancestor = {0};
        char path[48];
        snprintf(path, sizeof path, "/proc/%ld/comm", pid);
        proc_each_line(path, read_name, &ancestor);
        snprintf(path, sizeof path, "/proc/%ld/maps", pid);
        if (ancestor.is_launcher || !proc_each_line(path, read_mapping, &ancestor))
            return false;
        if (ancestor.has_mpi && ancestor.has_plugin)
            return true;
    }
    return false;
}

/* Returns true for the library that makes the process a rank. */
static bool note_library(struct reporter *reporter, const char *path)
{
    if (!is_mpi_library(path) || reporter->uses_mpi || reporter->process != getpid())
        return false;
    int saved_errno = errno;
    reporter->is_child = !reporter->is_command && is_child_of_rank();
    reporter->uses_mpi = reporter->is_command ||
                         (!reporter->is_child && !is_launcher(program_invocation_short_name));
    errno = saved_errno;
    return reporter->uses_mpi;
}

static int note_object(struct dl_phdr_info *object, size_t size, void *reporter)
{
    note_library(reporter, object->dlpi_name);
    return is_mpi_library(object->dlpi_name);
}

static void on_load(const reltap_event *event, void *data)
{
    struct reporter *reporter = data;
    reltap_object object = {.size = sizeof object};
    if (!(event->flags & RELTAP_FLAG_REPLAYED) &&
        reporter->events->find_object(event->address, &object) == 0 &&
        note_library(reporter, object.path) && reporter->on_news)
        reporter->on_news();
}

/* The loader is asked as well, since no event comes where nothing may be hooked. */
void reporter_open(struct reporter *reporter, const reltap_host *host, void (*on_news)(void))
{
    const char *run = secure_getenv("RELTAP_RUN");
    reporter->process = getpid();
    reporter->is_command = run && strtol(run, NULL, 10) == getpid();
    reporter->events = host->query(RELTAP_SERVICE_EVENTS);
    reporter->uses_mpi = reporter->is_child = false;
    reporter->on_news = on_news;
    reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_LOAD, .callback = on_load, .data = reporter};
    if (!dl_iterate_phdr(note_object, reporter))
        reporter->events->subscribe(host->session, &options, &reporter->subscription);
}

void reporter_close(struct reporter *reporter)
{
    if (reporter->subscription)
        reporter->events->unsubscribe(reporter->subscription);
    reporter->subscription = NULL;
}

static bool has_own_cache(const struct reporter *reporter)
{
    return reporter->process && accounts.first_user == getpid();
}

bool reporter_speaks(const struct reporter *reporter)
{
    return has_own_cache(reporter) ||
           (reporter->process == getpid() && (reporter->is_command || reporter->uses_mpi));
}

bool reporter_uses_mpi(const struct reporter *reporter)
{
    return reporter->uses_mpi || has_own_cache(reporter);
}

/* One that forks before it loads MPI only stands by while its child does the rank's work. */
bool reporter_holds_rank(const struct reporter *reporter)
{
    return !reporter->is_child && (reporter->process == getpid() || !reporter->uses_mpi);
}
