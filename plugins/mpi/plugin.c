/* Tells each library that keeps hooks of its own of the releases that those hooks miss.
 *
 * It sleeps until another library hooks munmap, so that other processes get neither a subscription
 * nor a thread. To hook it, a library must first make libc's code or every object's slots writable,
 * ours among them. */
#include "base/sys.h"
#include "import/locks.h"
#include "import/relay.h"
#include "import/report.h"
#include "interposers.h"
#include "record.h"
#include "teller.h"
#include "walks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NOBODY "no other library has hooked munmap"

/* The oldest load does the work, and any other only reports until its turn comes. The list changes
 * under LOCK_RELAY. */
struct load {
    struct load *_Atomic next;
    reltap_session *session;
    bool keeps_record;
    struct report report;
};
static struct load *_Atomic worker;
static reltap_subscription *_Atomic subscription;
static atomic_bool awake;
static atomic_uint borrowers; /* threads that use `worker` in a hook; closing waits for them */

/* Every load finds the same values. */
static const reltap_events_service *events;
static const reltap_backlog_service *backlogs;
static const reltap_plugin_service *plugin;
static const reltap_log_service *logger;

/* Runs `act` unless the plugin has closed, as it may have while a hook runs. */
static void with_session(void (*act)(reltap_session *session))
{
    borrowers++;
    struct load *load = worker;
    if (load)
        act(load->session);
    borrowers--;
}

/* patch-audit reads the names from this state. */
static void show_interposers(reltap_session *session)
{
    char detail[256] = "tells ", *names = detail + strlen(detail);
    interposers_list(names, sizeof detail - strlen(detail));
    plugin->set_state(session, *names ? RELTAP_PLUGIN_ACTIVE : RELTAP_PLUGIN_WAITING,
                      *names ? detail : NOBODY);
}

static void on_change(void)
{
    with_session(show_interposers);
    accounts_changed();
}

/* The self-test's releases and a gap are nobody's, so they are not counted. */
static struct releaser *releaser_of(enum cache cache, const reltap_event *release)
{
    reltap_object object = {.size = sizeof object, .path = "code outside any object"};
    if (release->caller)
        events->find_object(release->caller, &object);
    bool is_ours = release->cause == RELTAP_CAUSE_GAP || strstr(object.path, "reltap-shim");
    return is_ours ? NULL : releaser_in(cache, object.path);
}

static unsigned caches_missing(const reltap_event *release)
{
    if (!teller_is_running())
        return 0;
    interposers_survey();
    if (!interposers_notice(release))
        return 0;
    teller_catch_up(release->caller);
    return interposers_missing(release);
}

static void count_and_tell(const reltap_event *release, unsigned caches)
{
    for (enum cache cache = 0; cache < CACHES; cache++) {
        struct releaser *releaser = caches >> cache & 1 ? releaser_of(cache, release) : NULL;
        if (releaser)
            releaser->missed++;
    }
    if (!caches)
        return;
    teller_tell(release->address, release->length, release->caller);
    accounts_changed();
}

static void on_event(const reltap_event *event, void *unused)
{
    if (event->type == RELTAP_EVENT_UNLOAD)
        interposers_forget(event);
    else if (event->type == RELTAP_EVENT_RELEASE)
        count_and_tell(event, caches_missing(event));
    else if (event->cause == RELTAP_CAUSE_FORK_PREPARE)
        teller_before_fork();
    else if (event->cause == RELTAP_CAUSE_FORK_PARENT)
        teller_after_fork();
}

/* The kernel source serves only watched ranges, so on_event does not hear what it does. */
static void on_registered_release(enum cache cache, const reltap_event *release)
{
    unsigned missing = caches_missing(release) & 1U << cache;
    struct releaser *releaser = missing ? releaser_of(cache, release) : NULL;
    if (releaser)
        releaser->missed_registered++;
    if (release->source == RELTAP_SOURCE_KERNEL)
        count_and_tell(release, missing);
    else if (releaser)
        accounts_changed();
}

/* Asking for coverage has the system calls of every object searched for. */
static int subscribe(reltap_session *session)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_UNLOAD | RELTAP_EVENT_FORK,
        .callback = on_event,
    };
    reltap_subscription *made;
    int result = events->subscribe(session, &options, &made);
    if (result == 0) {
        events->get_coverage(made, &(reltap_coverage){.size = sizeof(reltap_coverage)});
        subscription = made;
    }
    return result;
}

/* A forked child that is about to hook munmap needs a thread of its own. */
static void wake(reltap_session *session)
{
    int result = atomic_exchange(&awake, true) ? 0 : subscribe(session);
    if (result == 0)
        result = teller_start(backlogs);
    if (result < 0) {
        char message[160];
        snprintf(message, sizeof message, "other libraries' hooks are told of nothing: %s",
                 strerror(-result));
        plugin->set_state(session, RELTAP_PLUGIN_DECLINED, message);
        report_warning(logger, session, message);
    }
}

static void wake_worker(void)
{
    int saved_errno = errno;
    with_session(wake);
    errno = saved_errno;
}

/* We subscribe first, since that leaves libc's code as it was found: not writable. */
static int on_mprotect(void *address, size_t length, int protection, const reltap_link *link)
{
    if (interposers_would_patch(address)) {
        if (protection & PROT_WRITE)
            walks_run_outside(wake_worker);
        interposers_expect_change(!(protection & PROT_EXEC));
    }
    return ((__typeof__(mprotect) *)next_in_chain(link))(address, length, protection);
}

static void warn_of_spawning(reltap_session *session)
{
    static atomic_bool warned;
    if (!atomic_exchange(&warned, true))
        report_warning(logger, session,
                       "the ranks that MPI_Comm_spawn starts run without reltap, unless the "
                       "launcher gives every rank LD_PRELOAD and RELTAP_PLUGINS");
}

/* MPI_Comm_spawn has eight parameters and MPI_Comm_spawn_multiple nine; for the first, a stray word
 * is passed and ignored. */
static int on_spawn(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                    const reltap_link *link)
{
    int (*next)(long, long, long, long, long, long, long, long, long) =
        (__typeof__(next))next_in_chain(link);
    with_session(warn_of_spawning);
    return next(a, b, c, d, e, f, g, h, i);
}

#define SPAWN_HOOK(name)                                                       \
    {                                                                          \
        sizeof *hooks, .symbol = (name), (reltap_function)on_spawn, .words = 9 \
    }
static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "mprotect", .function = (reltap_function)on_mprotect, .words = 3},
    SPAWN_HOOK("MPI_Comm_spawn"),
    SPAWN_HOOK("PMPI_Comm_spawn"),
    SPAWN_HOOK("MPI_Comm_spawn_multiple"),
    SPAWN_HOOK("PMPI_Comm_spawn_multiple"),
    {0},
};

/* Objects are known only once there is a hook. Where hooks are forbidden the job runs without us.
 */
static void start_work(const reltap_host *host)
{
    events = host->query(RELTAP_SERVICE_EVENTS);
    backlogs = host->query(RELTAP_SERVICE_BACKLOG);
    plugin = host->query(RELTAP_SERVICE_PLUGIN);
    logger = host->query(RELTAP_SERVICE_LOG);
    if (add_optional_hooks(host, hooks) < 0 || walks_follow(host) < 0) {
        plugin->set_state(host->session, RELTAP_PLUGIN_DECLINED, logger->error());
        return;
    }
    bool is_hooked = interposers_set_up(events, on_change);
    accounts.on_registered_release = on_registered_release;
    on_change();
    if (is_hooked) {
        wake_worker();
        interposers_expect_change(true);
    }
}

/* Takes a load out of the list if it is there, and else puts it at the end. Returns whether that
 * place is the first. */
static bool join_or_leave(struct load *load)
{
    lock(LOCK_RELAY);
    struct load *_Atomic *link = &worker;
    while (*link && *link != load)
        link = &(*link)->next;
    *link = *link ? load->next : load;
    unlock(LOCK_RELAY);
    return link == &worker;
}

static int open_plugin(const reltap_host *host, void **state)
{
    struct load *load = calloc(1, sizeof *load);
    if (!load)
        return -ENOMEM;
    load->session = host->session;
    report_open(&load->report, host);
    load->keeps_record = join_or_leave(load);
    start_work(host);
    if (load->keeps_record)
        record_open(host);
    *state = load;
    return 0;
}

/* A library's own plugin writes its line. */
static void report_other_caches(const struct load *load, uint32_t occasion)
{
    for (enum cache cache = 0; cache < CACHES; cache++)
        if (accounts.of[cache].told && !accounts.of[cache].has_plugin)
            report_cache(&load->report, cache, occasion);
}

static void last_call(void *state, uint32_t occasion)
{
    const struct load *load = state;
    report_other_caches(load, occasion);
    if (load->keeps_record)
        record_last_call(occasion);
}

/* There is no gap: the next load subscribes before this subscription ends. */
static void hand_over(void)
{
    reltap_subscription *ending = atomic_exchange(&subscription, NULL);
    if (atomic_exchange(&awake, false))
        wake_worker();
    events->unsubscribe(ending);
    if (!worker) {
        accounts.on_registered_release = NULL;
        teller_stop();
    }
    with_session(show_interposers);
}

static void close_plugin(void *state)
{
    struct load *load = state;
    report_other_caches(load, RELTAP_LAST_EXIT);
    report_close(&load->report);
    if (load->keeps_record)
        record_close();
    bool was_worker = join_or_leave(load);
    for (unsigned steps = 0; borrowers;)
        sys_pause(&steps);
    if (was_worker)
        hand_over();
    free(state);
}

static const reltap_option options[] = {COMMON_OPTIONS, {0}};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "mpi",
    .version = RELTAP_VERSION,
    .summary = "keeps the registration caches of an MPI job correct",
    .options = options,
    .open = open_plugin,
    .close = close_plugin,
    .last_call = last_call,
};
