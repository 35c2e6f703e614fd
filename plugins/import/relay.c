#include "import/relay.h"

#include "base/fork.h"
#include "base/trust.h"
#include "import/locks.h"
#include "import/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct load {
    struct load *next;
    reltap_session *session;
    /* Only the oldest load has these: to the watched releases, and on demand to all. */
    reltap_subscription *_Atomic watched, *_Atomic everything;
    uint64_t serial;
    bool keeps_hooks;
    struct report report;
};

/* Under LOCK_RELAY. `started` says that the library has wanted releases. */
static struct load *loads;
static uint64_t last_serial;
static atomic_bool started;
static bool wants_everything, shown_quietly;
static reltap_coverage coverage; /* the latest answer */
static reltap_plugin_status shown, logged;
static struct {
    unsigned count; /* of the threads that use a load outside the lock; closing waits for them */
    uint32_t generation;
} borrowers;

/* Every load finds the same values. */
static const struct served_library *_Atomic served;
static const reltap_events_service *_Atomic events;
static const reltap_check_service *_Atomic checks;
static const reltap_plugin_service *_Atomic plugin;
static const reltap_log_service *_Atomic logger;

static struct trust trust;
static atomic_bool passes_everything;
static _Atomic uint32_t generation; /* of the process that made the library's entries */

static struct account *account(void)
{
    return &accounts.of[served->cache];
}

bool relay_is_trusted(void)
{
    return trust_holds(&trust);
}

static void release_everything(void)
{
    served->on_release(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
}

static void pass_on(const reltap_event *event, void *unused)
{
    uintptr_t start = (uintptr_t)event->address, end = MIN(start + event->length, ADDRESS_LIMIT);
    if (event->type == RELTAP_EVENT_RELEASE && start < end &&
        served->on_release(start, end, event->flags))
        atomic_fetch_add_explicit(&account()->releases, 1, memory_order_relaxed);
}

static void on_event(const reltap_event *event, void *session)
{
    if (event->type == RELTAP_EVENT_RELEASE) {
        void (*count_if_missed)(enum cache, const reltap_event *) = accounts.on_registered_release;
        if (count_if_missed)
            count_if_missed(served->cache, event);
        if (!passes_everything || event->source == RELTAP_SOURCE_KERNEL)
            pass_on(event, NULL);
    } else if (event->type == RELTAP_EVENT_COVERAGE_LOST) {
        if (account()->fed)
            plugin->set_state(session, RELTAP_PLUGIN_DECLINED, "coverage was lost");
        trust_doubt(&trust);
        release_everything();
    } else {
        served->on_other_event(event);
    }
}

/* The threads that had borrowed a load do not come along into a forked child. */
static void lock_relay(void)
{
    lock(LOCK_RELAY);
    if (borrowers.generation != fork_generation())
        borrowers.count = 0;
    borrowers.generation = fork_generation();
}

/* Keeps the oldest load from closing until return_load. Under LOCK_RELAY. */
static struct load *borrow_load(void)
{
    borrowers.count += loads != NULL;
    return loads;
}

static void return_load(void)
{
    lock_relay();
    borrowers.count--;
    unlock(LOCK_RELAY);
}

/* The log calls the program, so it waits until the lock is free. A shortfall is logged only once it
 * is certain. */
static void publish_and_unlock(void)
{
    reltap_plugin_status status = shown;
    bool certain = true, quiet = shown_quietly;
    if (loads && shown.state == RELTAP_PLUGIN_ACTIVE)
        account()->fed = true;
    if (loads && started && !quiet && !loads->keeps_hooks && !relay_is_trusted()) {
        certain = !trust_in_doubt(&trust);
        status.state = RELTAP_PLUGIN_DECLINED;
        snprintf(status.detail, sizeof status.detail, "coverage is short: %.230s",
                 certain ? coverage.reason : "it has just changed");
    }
    for (struct load *load = loads; load; load = load->next)
        plugin->set_state(load->session, status.state, status.detail);
    bool is_news = certain && strcmp(status.detail, logged.detail) != 0;
    struct load *speaker = is_news ? borrow_load() : NULL;
    if (speaker) {
        logged = status;
        history_add(&account()->history, &status);
    }
    unlock(LOCK_RELAY);

    if (speaker) {
        report_change(logger, speaker->session, served->cache, &status, quiet);
        return_load();
    }
    accounts_changed();
}

__attribute__((format(printf, 3, 0))) static void show(uint32_t state, bool quietly,
                                                       const char *format, va_list arguments)
{
    lock_relay();
    shown.state = state;
    shown_quietly = quietly;
    vsnprintf(shown.detail, sizeof shown.detail, format, arguments);
    publish_and_unlock();
}

void relay_show(uint32_t state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    show(state, false, format, arguments);
    va_end(arguments);
}

void relay_leave_alone(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    show(RELTAP_PLUGIN_DECLINED, true, format, arguments);
    va_end(arguments);
}

void relay_count_uncached(void)
{
    atomic_fetch_add_explicit(&account()->uncached, 1, memory_order_relaxed);
}

/* A load that is left without a subscription has no coverage, and the next check tries again. */
static void subscribe(struct load *load, reltap_subscription *_Atomic *place,
                      reltap_subscribe_options options)
{
    reltap_subscription *made, *none = NULL;
    options.size = sizeof options;
    options.data = load->session;
    if (!*place && events->subscribe(load->session, &options, &made) == 0 &&
        !atomic_compare_exchange_strong(place, &none, made))
        events->unsubscribe(made);
}

/* `passes_everything` is set only while that subscription is live, so one of the two passes on each
 * release that begins after this returns. */
static void make_subscriptions(struct load *load, bool to_everything)
{
    uint32_t others = served->on_other_event ? RELTAP_EVENT_FORK | RELTAP_EVENT_UNLOAD : 0;
    subscribe(load, &load->watched,
              (reltap_subscribe_options){
                  .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST | others,
                  .flags = RELTAP_SUBSCRIBE_WATCHED,
                  .callback = on_event,
              });
    if (to_everything)
        subscribe(load, &load->everything,
                  (reltap_subscribe_options){.events = RELTAP_EVENT_RELEASE, .callback = pass_on});
    passes_everything = to_everything && load->everything;
    if (!to_everything && load->everything)
        events->unsubscribe(atomic_exchange(&load->everything, NULL));
}

/* Leaves the reason for a failure to subscribe as the thread's last error. */
static int get_coverage(reltap_subscription *subscription, reltap_coverage *answer)
{
    int result = subscription ? events->get_coverage(subscription, answer) : -ENOENT;
    if (answer->cacheable && answer->late & answer->needed && !served->asks_at_each_hit) {
        answer->cacheable = 0;
        snprintf(answer->reason, sizeof answer->reason,
                 "some code, such as Go's, makes system calls that are heard only afterwards");
    }
    return result;
}

/* Makes the subscriptions that are due, settles a doubt about coverage, and shows every load the
 * state. */
static void refresh(void)
{
    lock_relay();
    struct load *load = started ? borrow_load() : NULL;
    bool to_everything = wants_everything;
    if (load) {
        unlock(LOCK_RELAY);
        make_subscriptions(load, to_everything);
        reltap_coverage answer;
        bool settled = trust_renew(&trust, get_coverage, logger->error, load->watched, &answer);
        lock_relay();
        if (settled)
            coverage = answer;
        borrowers.count--;
    }
    publish_and_unlock();
}

bool relay_start(void)
{
    enum { OWN_HOOKS_HEAR = RELTAP_WAY_IMPORTED | RELTAP_WAY_LIBC };
    lock_relay();
    started = true;
    if (!relay_is_trusted() && !trust_in_doubt(&trust))
        trust_doubt(&trust); /* what was short may be mended */
    unlock(LOCK_RELAY);
    refresh();
    lock_relay();
    bool hears_enough =
        loads && (coverage.ways & ~coverage.late & OWN_HOOKS_HEAR) == OWN_HOOKS_HEAR;
    unlock(LOCK_RELAY);
    return hears_enough || relay_is_trusted();
}

void relay_recover(void)
{
    if (trust_in_doubt(&trust) && started)
        refresh();
}

void relay_before_lookup(void)
{
    if (unlikely(generation != fork_generation())) {
        release_everything();
        generation = fork_generation();
    }
    relay_recover();
}

void relay_pass_everything(bool wanted)
{
    lock_relay();
    wants_everything = wanted;
    unlock(LOCK_RELAY);
    refresh();
}

bool relay_is_open(void)
{
    lock_relay();
    bool is_open = loads;
    unlock(LOCK_RELAY);
    return is_open;
}

bool relay_keeps_hooks(void)
{
    lock_relay();
    bool keeps = loads && loads->keeps_hooks;
    unlock(LOCK_RELAY);
    return keeps;
}

struct span pages_of(uintptr_t start, uintptr_t end)
{
    uintptr_t in_page = (uintptr_t)getpagesize() - 1;
    return (struct span){start & ~in_page, (end + in_page) & ~in_page};
}

bool relay_watch(struct watch *watch, struct span pages, enum watch_kind kind)
{
    const void *address = (const void *)pages.start;
    uint64_t length = pages.end - pages.start;
    *watch = (struct watch){.pages = pages};
    lock_relay();
    reltap_subscription *subscription = loads ? loads->watched : NULL;
    int result = subscription ? -ENODEV : -ENOENT;
    if (subscription && kind != WATCH_ANY)
        result = checks->watch_checked(subscription, address, length,
                                       kind == WATCH_CHECKED ? &watch->check : NULL);
    if (result == -ENODEV)
        result = events->watch(subscription, address, length);
    if (result == 0)
        watch->load = loads->serial;
    unlock(LOCK_RELAY);
    return result == 0;
}

/* Watches and checks end with their load. Under LOCK_RELAY. */
static bool is_live(const struct watch *watch)
{
    return loads && loads->serial == watch->load;
}

void relay_unwatch(struct watch *watch)
{
    if (!watch->load)
        return;
    lock_relay();
    if (is_live(watch)) {
        checks->check_close(watch->check);
        events->unwatch(loads->watched, (void *)watch->pages.start,
                        watch->pages.end - watch->pages.start);
    }
    unlock(LOCK_RELAY);
    watch->load = 0;
}

bool relay_was_cut(const struct watch *watch, struct span range)
{
    if (!watch->check)
        return false;
    range = span_overlap(range, watch->pages);
    lock_relay();
    bool cut = !is_live(watch) ||
               checks->check_pages(watch->check, (void *)range.start, range.end - range.start) != 0;
    unlock(LOCK_RELAY);
    return cut;
}

/* Not only where the last check found late ways: loading a Go library adds one. */
bool relay_sync(void)
{
    lock_relay();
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

int add_optional_hooks(const reltap_host *host, const reltap_hook_options *hooks)
{
    const reltap_hooks_service *service = host->query(RELTAP_SERVICE_HOOKS);
    int result = 0;
    for (; result >= 0 && hooks->size; hooks++) {
        reltap_hook_options options = *hooks;
        options.flags = RELTAP_HOOK_OPTIONAL;
        result = service->add_hook(host->session, &options, NULL);
    }
    return result;
}

int relay_open(const reltap_host *host, const struct served_library *library, void **opened)
{
    if (!served)
        generation = fork_generation();
    served = library;
    events = host->query(RELTAP_SERVICE_EVENTS);
    checks = host->query(RELTAP_SERVICE_CHECK);
    plugin = host->query(RELTAP_SERVICE_PLUGIN);
    logger = host->query(RELTAP_SERVICE_LOG);
    /* Where hooks are forbidden the library keeps its own, which is no reason to stop a job. */
    int hooked = add_optional_hooks(host, library->hooks);
    if (hooked < 0 && hooked != -EPERM)
        return hooked;
    struct load *load = calloc(1, sizeof *load);
    if (!load)
        return plugin->set_error(-ENOMEM, "out of memory");
    load->session = host->session;
    load->keeps_hooks = plugin->option(host->session, "keep_hooks", 0)->number;
    report_open(&load->report, host);

    lock_relay();
    if (!loads) {
        logged.detail[0] = '\0';
        shown.state = RELTAP_PLUGIN_WAITING;
        shown_quietly = false;
        snprintf(shown.detail, sizeof shown.detail, "%s", library->waiting);
        account()->has_plugin = true;
    }
    started = started || hooked < 0;
    load->serial = ++last_serial;
    *link_to(NULL) = load;
    unlock(LOCK_RELAY);
    refresh();
    *opened = load;
    return 0;
}

void relay_last_call(void *state, uint32_t occasion)
{
    struct load *load = state;
    report_cache(&load->report, served->cache, occasion);
}

/* Under LOCK_RELAY. */
static void forget_library(void)
{
    struct account *closed = account();
    started = false;
    wants_everything = false;
    shown.state = RELTAP_PLUGIN_WAITING;
    closed->has_plugin = closed->fed = false;
    closed->releases = closed->uncached = 0;
    closed->history = (struct history){0};
}

void relay_close(void *state)
{
    struct load *load = state;
    relay_last_call(load, RELTAP_LAST_EXIT);
    report_close(&load->report);
    lock_relay();
    bool was_oldest = loads == load;
    if (was_oldest)
        trust_doubt(&trust);
    *link_to(load) = load->next;
    if (!loads)
        forget_library();
    for (unsigned steps = 0; borrowers.count; lock_relay()) {
        unlock(LOCK_RELAY);
        sys_pause(&steps);
    }
    unlock(LOCK_RELAY);

    /* A borrower may just have vouched for this load's subscription, whose watches end here. The
     * library's other listeners have no gap: the next load subscribes before this one ends. */
    if (was_oldest) {
        trust_doubt(&trust);
        release_everything();
    }
    refresh();
    const char *error = served->hand_back ? served->hand_back() : NULL;
    if (error)
        logger->message(load->session, RELTAP_LOG_ERROR, error);
    events->unsubscribe(load->watched);
    events->unsubscribe(load->everything);
    free(load);
}
