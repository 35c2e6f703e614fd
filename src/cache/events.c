#include "cache/events.h"

#include "base/foreign_thread.h"
#include "cache/regions.h"

#include <string.h>

/* With this many releases pending, the backlog's 512 places may be running out. */
enum { CROWDED = 256 };

static void post(reltap_cache *cache, struct span span)
{
    reltap_backlog_add(cache->backlog, (void *)span.start, span.end - span.start);
    cache->pending++;
}

static void post_everything(reltap_cache *cache)
{
    post(cache, (struct span){0, UINTPTR_MAX});
}

/* Widens a release over a region that it ends anyway, so that any number of scattered releases of
 * that region share one place in the backlog. Too wide is safe, so this needs no lock. */
static struct span widen(const reltap_cache *cache, struct span release)
{
    struct overlaps walk = index_overlaps(&cache->index, release);
    const struct region *region = index_next(&walk);
    return region ? span_union(release, region_span(region)) : release;
}

void events_doubt_coverage(reltap_cache *cache)
{
    if (!(cache->options.flags & RELTAP_CACHE_OFF))
        trust_doubt(&cache->trust);
}

/* A subscription that ends during a fork hears the parent's side, even in the child. */
static void count_fork(reltap_cache *cache, int change)
{
    uint64_t forks = cache->forks, generation = (uint64_t)fork_generation() << 32;
    while (!atomic_compare_exchange_weak(&cache->forks, &forks,
                                         generation + MAX((int)forks_in(forks) + change, 0)))
        continue;
}

static void note_fork(reltap_cache *cache)
{
    cache->forked = true;
    post(cache, (struct span){0, 1}); /* asks for a drain */
}

/* A child needs no event: it finds that the cache is inherited. */
static void on_fork(reltap_cache *cache, unsigned side)
{
    if (side == RELTAP_CAUSE_FORK_PREPARE) {
        count_fork(cache, 1);
        note_fork(cache);
    } else if (side == RELTAP_CAUSE_FORK_PARENT) {
        note_fork(cache);
        count_fork(cache, -1);
    }
}

static void on_event(const reltap_event *event, void *data)
{
    reltap_cache *cache = data;
    if (event->type == RELTAP_EVENT_RELEASE && event->cause == RELTAP_CAUSE_FORK_PARENT) {
        note_fork(cache);
    } else if (event->type == RELTAP_EVENT_RELEASE) {
        uintptr_t start = (uintptr_t)event->address;
        struct span release = {start, start + event->length};
        post(cache, cache->pending < CROWDED ? release : widen(cache, release));
    } else if (event->type == RELTAP_EVENT_FORK) {
        on_fork(cache, event->cause);
    } else {
        events_doubt_coverage(cache);
        post_everything(cache);
    }
}

int events_subscribe(reltap_cache *cache, void (*on_end)(void *cache))
{
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_FORK,
                                        .callback = on_event,
                                        .data = cache,
                                        .on_end = on_end};
    if (cache->options.flags & RELTAP_CACHE_OFF) {
        cache->trust.word = TRUST_ANSWERED;
        strcpy(cache->statistics.reason, "the cache was opened with RELTAP_CACHE_OFF");
    } else {
        options.events |= RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST;
        options.flags = RELTAP_SUBSCRIBE_WATCHED;
    }
    return reltap_subscribe(cache->session, &options, &cache->subscription);
}

/* Keeps the reason for the statistics, and logs it if it is news. */
static void publish_reason(reltap_cache *cache, const char *reason)
{
    regions_lock(cache);
    bool news = strcmp(cache->statistics.reason, reason) != 0;
    snprintf(cache->statistics.reason, sizeof cache->statistics.reason, "%s", reason);
    regions_unlock(cache);
    char warning[sizeof cache->statistics.reason + 64];
    snprintf(warning, sizeof warning, "the cache registers every time: %s", reason);
    if (news && *reason)
        reltap_log(cache->session, RELTAP_LOG_WARNING, warning);
    else if (news)
        reltap_log(cache->session, RELTAP_LOG_INFO, "the cache keeps registrations again");
}

void events_ask_coverage(reltap_cache *cache)
{
    if (is_inherited(cache))
        regions_settle(cache);
    if (!trust_in_doubt(&cache->trust) || forks_in(cache->forks))
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    reltap_coverage answer;
    if (trust_renew(&cache->trust, reltap_get_coverage, reltap_error, cache->subscription, &answer))
        publish_reason(cache, answer.cacheable ? "" : answer.reason);
    pthread_setcancelstate(cancel_state, NULL);
}

int events_sync(reltap_cache *cache)
{
    uint64_t trust = cache->trust.word;
    bool is_current = (trust & (TRUST_LATE | TRUST_ANSWERED)) == TRUST_ANSWERED;
    return is_current && !foreign_threads_are_untold() ? 0 : reltap_sync(cache->session);
}
