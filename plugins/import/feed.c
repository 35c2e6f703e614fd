#include "import/feed.h"

#include "import/locks.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct feed {
    struct feed *next;
    const struct feed_user *user;
    uint64_t serial;
    reltap_session *session;
    reltap_subscription *subscription;
    atomic_uint borrowers; /* threads that use it outside the lock */
};

/* Under LOCK_FEED. */
static struct feed *feeds;
static uint64_t last_serial;
static reltap_plugin_status shown, logged;
static reltap_coverage coverage;

/* Every load finds the same tables. */
static const reltap_events_service *_Atomic events;
static const reltap_plugin_service *_Atomic plugin;
static const reltap_log_service *_Atomic logger;

/* Each loss of coverage and each change of the oldest feed starts an era. A check records the era
 * that it began in, so that it cannot vouch across a loss. Sequentially consistent. */
static _Atomic uint64_t era = 1, checked_era, trusted_era;

bool feed_trusted(void)
{
    return trusted_era == era;
}

static void lose_trust(const struct feed_user *user)
{
    era++;
    user->on_release(0, ADDRESS_LIMIT);
}

static void on_event(const reltap_event *event, void *data)
{
    struct feed *feed = data;
    uintptr_t start = (uintptr_t)event->address, end = start + event->length;
    if (event->type == RELTAP_EVENT_RELEASE) {
        if (start < ADDRESS_LIMIT)
            feed->user->on_release(start, end < ADDRESS_LIMIT ? end : ADDRESS_LIMIT);
    } else if (event->type == RELTAP_EVENT_COVERAGE_LOST) {
        plugin->set_state(feed->session, RELTAP_PLUGIN_DECLINED, "coverage was lost");
        lose_trust(feed->user);
    } else if (event->cause != RELTAP_CAUSE_FORK_PREPARE) {
        if (event->cause == RELTAP_CAUSE_FORK_CHILD)
            feed->borrowers = 0;
        if (feed->user->fork_releases)
            feed->user->on_release(0, ADDRESS_LIMIT);
    }
}

/* Keeps the oldest feed from closing until its `borrowers` is lowered again. Under LOCK_FEED. */
static struct feed *borrow_feed(void)
{
    if (feeds)
        feeds->borrowers++;
    return feeds;
}

/* The log calls the program, so it waits until the lock is free. */
static void publish_and_unlock(void)
{
    reltap_plugin_status status = shown;
    if (!feed_trusted()) {
        status.state = RELTAP_PLUGIN_DECLINED;
        snprintf(status.detail, sizeof status.detail, "coverage is short: %.230s",
                 checked_era == era ? coverage.reason : "it has just changed");
    }
    for (struct feed *feed = feeds; feed; feed = feed->next)
        plugin->set_state(feed->session, status.state, status.detail);
    struct feed *teller = strcmp(status.detail, logged.detail) ? borrow_feed() : NULL;
    if (teller)
        logged = status;
    unlock(LOCK_FEED);

    if (teller) {
        bool declined = status.state == RELTAP_PLUGIN_DECLINED;
        logger->message(teller->session, declined ? RELTAP_LOG_WARNING : RELTAP_LOG_INFO,
                        status.detail);
        teller->borrowers--;
    }
}

void feed_show(uint32_t state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    lock(LOCK_FEED);
    shown.state = state;
    vsnprintf(shown.detail, sizeof shown.detail, format, arguments);
    va_end(arguments);
    publish_and_unlock();
}

/* Returns false if the era changed meanwhile, as it does when the self-test finds a loss. */
static bool check_once(void)
{
    lock(LOCK_FEED);
    struct feed *feed = borrow_feed();
    uint64_t began = era;
    unlock(LOCK_FEED);
    if (!feed)
        return true;

    reltap_coverage found = {.size = sizeof found};
    if (events->get_coverage(feed->subscription, &found) < 0)
        found = (reltap_coverage){.reason = "the self-test could not run"};

    lock(LOCK_FEED);
    if (began == era && !found.cacheable && feed_trusted())
        lose_trust(feed->user); /* and ask again, for the trust may rest on a newer answer */
    bool current = began == era;
    if (current) {
        coverage = found;
        checked_era = began;
        if (found.cacheable)
            trusted_era = began;
    }
    feed->borrowers--;
    publish_and_unlock();
    return current;
}

void feed_check(void)
{
    for (int attempt = 0; attempt < 3 && !check_once();)
        attempt++;
}

void feed_check_after_loss(void)
{
    if (checked_era != era)
        feed_check();
}

bool feed_exists(void)
{
    lock(LOCK_FEED);
    bool exists = feeds;
    unlock(LOCK_FEED);
    return exists;
}

bool feed_program_has_ended(void)
{
    return plugin->program_has_ended();
}

uint64_t feed_watch(uintptr_t start, uintptr_t end)
{
    uint64_t serial = 0;
    lock(LOCK_FEED);
    int result = feeds ? events->watch(feeds->subscription, (void *)start, end - start) : -ENOENT;
    if (result == 0)
        serial = feeds->serial;
    unlock(LOCK_FEED);
    return serial;
}

void feed_unwatch(uint64_t serial, uintptr_t start, uintptr_t end)
{
    lock(LOCK_FEED);
    if (feeds && feeds->serial == serial)
        events->unwatch(feeds->subscription, (void *)start, end - start);
    unlock(LOCK_FEED);
}

/* Not only where the last check found late ways: loading a Go library adds one. */
bool feed_sync(void)
{
    lock(LOCK_FEED);
    bool synced = feeds && events->sync(feeds->session) >= 0;
    unlock(LOCK_FEED);
    return synced && feed_trusted();
}

static struct feed **link_to(const struct feed *feed)
{
    struct feed **link = &feeds;
    while (*link != feed)
        link = &(*link)->next;
    return link;
}

static int join(struct feed *feed)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST | RELTAP_EVENT_FORK,
        .flags = feed->user->flags,
        .callback = on_event,
        .data = feed,
    };
    int result = events->subscribe(feed->session, &options, &feed->subscription);
    if (result < 0)
        return result;
    carry_locks_across_fork();

    lock(LOCK_FEED);
    if (!feeds) {
        logged.detail[0] = '\0';
        shown.state = RELTAP_PLUGIN_WAITING;
        snprintf(shown.detail, sizeof shown.detail, "%s", feed->user->waiting);
    }
    feed->serial = ++last_serial;
    *link_to(NULL) = feed;
    unlock(LOCK_FEED);
    feed_check();
    return 0;
}

int feed_open(const reltap_host *host, const struct feed_user *user, struct feed **opened)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    events = host->query(RELTAP_SERVICE_EVENTS);
    plugin = host->query(RELTAP_SERVICE_PLUGIN);
    logger = host->query(RELTAP_SERVICE_LOG);
    if (!hooks || !events || !plugin || !logger)
        return -ENOSYS;

    /* The hooks come first, since from then on the plugin cannot be unloaded under its users. */
    for (const reltap_hook_options *hook = user->hooks; hook->size; hook++) {
        int result = hooks->add_hook(host->session, hook, NULL);
        if (result < 0)
            return result;
    }
    struct feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return plugin->set_error(-ENOMEM, "out of memory");
    feed->user = user;
    feed->session = host->session;
    int result = join(feed);
    if (result < 0)
        free(feed);
    else
        *opened = feed;
    return result;
}

void feed_close(struct feed *feed)
{
    lock(LOCK_FEED);
    if (feeds == feed)
        lose_trust(feed->user); /* its watches end with it */
    *link_to(feed) = feed->next;
    unlock(LOCK_FEED);

    while (feed->borrowers)
        usleep(100);
    events->unsubscribe(feed->subscription);
    free(feed);
    feed_check_after_loss();
}
