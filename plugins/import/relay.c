#include "import/relay.h"

#include "base/trust.h"
#include "import/locks.h"
#include "import/report.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct load {
    struct load *next;
    reltap_session *session;
    reltap_subscription *_Atomic subscription; /* only the oldest load has one */
    uint64_t serial;
    struct report report;
};

/* Under LOCK_RELAY. `started` says that the library has wanted releases, and `shortfall` is why the
 * latest coverage is not enough. */
static struct load *loads;
static uint64_t last_serial;
static bool started;
static char shortfall[256];
static reltap_plugin_status shown, logged;
static struct history history;

/* Every load finds the same values. */
static const struct served_library *_Atomic served;
static const reltap_events_service *_Atomic events;
static const reltap_plugin_service *_Atomic plugin;
static const reltap_log_service *_Atomic logger;

static struct trust trust;
static _Atomic uint64_t releases;
static atomic_uint borrowers; /* threads that use a load outside the lock; closing waits for them */

bool relay_is_trusted(void)
{
    return trust_holds(&trust);
}

static void release_everything(void)
{
    served->on_release(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
}

static void on_event(const reltap_event *event, void *session)
{
    uintptr_t start = (uintptr_t)event->address, end = start + event->length;
    if (event->type == RELTAP_EVENT_RELEASE && start < ADDRESS_LIMIT) {
        bool repeated = event->flags & RELTAP_FLAG_LATE && event->source != RELTAP_SOURCE_KERNEL;
        if (!repeated)
            atomic_fetch_add_explicit(&releases, 1, memory_order_relaxed);
        served->on_release(start, end < ADDRESS_LIMIT ? end : ADDRESS_LIMIT, event->flags);
    } else if (event->type == RELTAP_EVENT_COVERAGE_LOST) {
        plugin->set_state(session, RELTAP_PLUGIN_DECLINED, "coverage was lost");
        trust_doubt(&trust);
        release_everything();
    } else if (event->type == RELTAP_EVENT_UNLOAD) {
        served->on_unload(start, end);
    } else if (event->type == RELTAP_EVENT_FORK && event->cause != RELTAP_CAUSE_FORK_PREPARE) {
        release_everything();
    }
}

static void forget_borrowers(void)
{
    borrowers = 0;
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_atfork(NULL, NULL, forget_borrowers);
}

/* Keeps the oldest load from closing until `borrowers` is lowered again. Under LOCK_RELAY. */
static struct load *borrow_load(void)
{
    if (loads)
        borrowers++;
    return loads;
}

/* The log calls the program, so it waits until the lock is free. A shortfall is logged only once it
 * is certain and the library is known to be there. */
static void publish_and_unlock(void)
{
    reltap_plugin_status status = shown;
    bool certain = true;
    if (loads && (started || loads->subscription) && !relay_is_trusted()) {
        certain = started && !trust_in_doubt(&trust);
        status.state = RELTAP_PLUGIN_DECLINED;
        snprintf(status.detail, sizeof status.detail, "coverage is short: %.230s",
                 trust_in_doubt(&trust) ? "it has just changed" : shortfall);
    }
    for (struct load *load = loads; load; load = load->next)
        plugin->set_state(load->session, status.state, status.detail);
    bool is_news = certain && strcmp(status.detail, logged.detail) != 0;
    struct load *teller = is_news ? borrow_load() : NULL;
    if (teller) {
        logged = status;
        history_add(&history, &status);
    }
    unlock(LOCK_RELAY);

    if (teller) {
        report_change(logger, teller->session, served->name, &status);
        borrowers--;
    }
}

void relay_show(uint32_t state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    lock(LOCK_RELAY);
    shown.state = state;
    vsnprintf(shown.detail, sizeof shown.detail, format, arguments);
    va_end(arguments);
    publish_and_unlock();
}

/* A load that is left without a subscription has no coverage, and the next check tries again. */
static void subscribe(struct load *load)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST |
                  (served->fork_releases ? RELTAP_EVENT_FORK : 0) |
                  (served->on_unload ? RELTAP_EVENT_UNLOAD : 0),
        .flags = served->flags,
        .callback = on_event,
        .data = load->session,
    };
    reltap_subscription *made, *none = NULL;
    if (events->subscribe(load->session, &options, &made) == 0 &&
        !atomic_compare_exchange_strong(&load->subscription, &none, made))
        events->unsubscribe(made);
}

/* Leaves the reason for a failure to subscribe as the thread's last error. */
static int get_coverage(reltap_subscription *subscription, reltap_coverage *coverage)
{
    return subscription ? events->get_coverage(subscription, coverage) : -ENOENT;
}

/* Settles a doubt about coverage, and returns whether it is enough. */
static bool check_coverage(void)
{
    lock(LOCK_RELAY);
    struct load *load = borrow_load();
    unlock(LOCK_RELAY);
    if (!load)
        return false;

    if (!load->subscription)
        subscribe(load);
    reltap_coverage answer;
    bool settled = trust_renew(&trust, get_coverage, logger->error, load->subscription, &answer);

    lock(LOCK_RELAY);
    if (settled)
        memcpy(shortfall, answer.reason, sizeof shortfall);
    borrowers--;
    publish_and_unlock();
    return settled ? answer.cacheable : relay_is_trusted();
}

bool relay_start(void)
{
    lock(LOCK_RELAY);
    started = true;
    if (!relay_is_trusted() && !trust_in_doubt(&trust))
        trust_doubt(&trust); /* what was short may be mended */
    unlock(LOCK_RELAY);
    return check_coverage();
}

void relay_recover(void)
{
    if (trust_in_doubt(&trust))
        check_coverage();
}

bool relay_is_open(void)
{
    lock(LOCK_RELAY);
    bool is_open = loads;
    unlock(LOCK_RELAY);
    return is_open;
}

/* Under LOCK_RELAY. */
static reltap_subscription *subscription(void)
{
    return loads ? loads->subscription : NULL;
}

uint64_t relay_watch(uintptr_t start, uintptr_t end)
{
    lock(LOCK_RELAY);
    bool watched = subscription() && events->watch(subscription(), (void *)start, end - start) == 0;
    uint64_t serial = watched ? loads->serial : 0;
    unlock(LOCK_RELAY);
    return serial;
}

void relay_unwatch(uint64_t serial, uintptr_t start, uintptr_t end)
{
    lock(LOCK_RELAY);
    if (loads && loads->serial == serial)
        events->unwatch(subscription(), (void *)start, end - start);
    unlock(LOCK_RELAY);
}

/* Not only where the last check found late ways: loading a Go library adds one. */
bool relay_sync(void)
{
    lock(LOCK_RELAY);
    bool synced = loads && events->sync(loads->session) >= 0;
    unlock(LOCK_RELAY);
    return synced && relay_is_trusted();
}

static struct load **link_to(const struct load *load)
{
    struct load **link = &loads;
    while (*link != load)
        link = &(*link)->next;
    return link;
}

/* Makes the subscription if it is due, and shows every load the state. */
static void refresh(void)
{
    lock(LOCK_RELAY);
    if (started || served->flags & RELTAP_SUBSCRIBE_WATCHED) {
        unlock(LOCK_RELAY);
        check_coverage();
    } else {
        publish_and_unlock();
    }
}

/* Most processes have only some of the served libraries, so a name that nobody imports is no news.
 */
static int add_hooks(const reltap_host *host, const reltap_hook_options *hook)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    int result = hooks ? 0 : -ENOSYS;
    for (; result >= 0 && hook->size; hook++) {
        reltap_hook_options options = *hook;
        options.flags = RELTAP_HOOK_OPTIONAL;
        result = hooks->add_hook(host->session, &options, NULL);
    }
    return result;
}

int relay_open(const reltap_host *host, const struct served_library *library, void **opened)
{
    served = library;
    events = host->query(RELTAP_SERVICE_EVENTS);
    plugin = host->query(RELTAP_SERVICE_PLUGIN);
    logger = host->query(RELTAP_SERVICE_LOG);
    if (!events || !plugin || !logger)
        return -ENOSYS;
    /* Where hooks are forbidden the library keeps its own, which is no reason to stop a job. */
    int hooked = add_hooks(host, library->hooks);
    if (hooked < 0 && hooked != -EPERM)
        return hooked;
    struct load *load = calloc(1, sizeof *load);
    if (!load)
        return plugin->set_error(-ENOMEM, "out of memory");
    load->session = host->session;
    report_open(&load->report, host);

    lock(LOCK_RELAY);
    if (!loads) {
        logged.detail[0] = '\0';
        shown.state = RELTAP_PLUGIN_WAITING;
        snprintf(shown.detail, sizeof shown.detail, "%s", library->waiting);
    }
    started |= hooked < 0;
    load->serial = ++last_serial;
    *link_to(NULL) = load;
    unlock(LOCK_RELAY);
    refresh();
    carry_locks_across_fork();
    *opened = load;
    return 0;
}

void relay_at_exit(void *state)
{
    struct load *load = state;
    lock(LOCK_RELAY);
    struct history seen = history;
    unlock(LOCK_RELAY);
    report_close(&load->report, served->name, &seen, releases);
}

void relay_close(void *state)
{
    struct load *load = state;
    relay_at_exit(load);
    lock(LOCK_RELAY);
    bool was_oldest = loads == load;
    if (was_oldest)
        trust_doubt(&trust);
    *link_to(load) = load->next;
    if (!loads) {
        started = false;
        history = (struct history){0};
        releases = 0;
    }
    unlock(LOCK_RELAY);

    while (borrowers)
        usleep(100);
    /* A borrower may just have vouched for this load's subscription, whose watches end here. */
    if (was_oldest) {
        trust_doubt(&trust);
        release_everything();
    }
    events->unsubscribe(load->subscription);
    refresh();
    const char *error = served->hand_back ? served->hand_back() : NULL;
    if (error)
        logger->message(load->session, RELTAP_LOG_ERROR, error);
    free(load);
}
