/* Opening and closing a cache, what it hears, and the calls that concern all of it. */
#include "base/error.h"
#include "base/sys.h"
#include "cache/trust.h"

#include <errno.h>
#include <unistd.h>

static void on_fork(reltap_cache *cache, unsigned side)
{
    if (side == RELTAP_CAUSE_FORK_CHILD) {
        ledger_note_child(cache);
        cache->forks = 0;
        return;
    }
    if (side == RELTAP_CAUSE_FORK_PREPARE) {
        /* Waits out a visit that began too early to know. */
        pthread_mutex_lock(&cache->lock);
        cache->forker = getpid();
        cache->forks++;
        pthread_mutex_unlock(&cache->lock);
    } else {
        /* A cache that was opened during the fork has not heard it begin. */
        unsigned forks = cache->forks;
        while (forks && !atomic_compare_exchange_weak(&cache->forks, &forks, forks - 1))
            continue;
    }
    pending_post_note(&cache->pending, PENDING_EVERYTHING);
}

static void on_event(const reltap_event *event, void *data)
{
    reltap_cache *cache = data;
    uintptr_t start = (uintptr_t)event->address;
    if (event->type == RELTAP_EVENT_RELEASE)
        pending_post_span(&cache->pending, (struct span){start, start + event->length});
    else if (event->type == RELTAP_EVENT_FORK)
        on_fork(cache, event->cause);
    else
        pending_post_note(&cache->pending, PENDING_COVERAGE);
}

static int read_options(reltap_cache_options *options, const reltap_cache_options *given)
{
    int result = struct_read(options, sizeof *options, given, "reltap_cache_options");
    if (result < 0)
        return result;
    if (!options->register_region || !options->deregister_region)
        return fail(EINVAL, "reltap_cache_open: register_region and deregister_region are needed");
    if (options->flags & ~RELTAP_CACHE_OFF)
        return fail(EINVAL, "reltap_cache_open: unknown flags %#x", options->flags);
    if (!options->max_regions)
        options->max_regions = UINT64_MAX;
    if (!options->max_bytes)
        options->max_bytes = UINT64_MAX;
    return 0;
}

static int subscribe(reltap_cache *cache)
{
    reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_FORK, .callback = on_event, .data = cache};
    if (!(cache->options.flags & RELTAP_CACHE_OFF)) {
        options.events |= RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST;
        options.flags = RELTAP_SUBSCRIBE_WATCHED;
    }
    return reltap_subscribe(cache->session, &options, &cache->subscription);
}

static void destroy(reltap_cache *cache)
{
    pthread_mutex_destroy(&cache->lock);
    arena_free(&cache->arena);
}

static void end_cache(struct owned *owned)
{
    reltap_cache *cache = CONTAINER(owned, reltap_cache, owned);
    struct visit visit = ledger_enter(cache);
    ledger_doom_all(&visit);
    ledger_leave(&visit);
    reltap_unsubscribe(cache->subscription);
    destroy(cache);
}

int reltap_cache_open(reltap_session *session, const reltap_cache_options *given,
                      reltap_cache **opened)
{
    reltap_cache_options options;
    int result = check_call(session, __func__);
    if (result < 0 || (result = read_options(&options, given)) < 0)
        return result;
    if (!opened)
        return fail(EINVAL, "reltap_cache_open: `cache` is NULL");
    struct arena arena;
    atomic_init(&arena.newest, NULL);
    reltap_cache *cache = arena_allocate(&arena, sizeof *cache);
    if (!cache)
        return fail(ENOMEM, "reltap_cache_open: no memory for the cache");
    cache->arena.newest = arena.newest;
    cache->session = session;
    cache->options = options;
    cache->doubts = 1;
    pthread_mutex_init(&cache->lock, NULL);
    result = subscribe(cache);
    if (result < 0) {
        destroy(cache);
        return result;
    }
    /* Owned after its subscription, so it ends before that does. */
    session_own(session, &cache->owned, end_cache);
    trust_renew(cache);
    *opened = cache;
    return 0;
}

int reltap_cache_close(reltap_cache *cache)
{
    return session_end(cache ? &cache->owned : NULL, __func__);
}

int reltap_cache_invalidate(reltap_cache *cache, const void *address, uint64_t length)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    uintptr_t start = (uintptr_t)address;
    struct span span = {start, length > UINTPTR_MAX - start ? UINTPTR_MAX : start + length};
    struct visit visit = ledger_enter(cache);
    ledger_invalidate(&visit, span);
    ledger_leave(&visit);
    return 0;
}

int reltap_cache_flush(reltap_cache *cache)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    struct visit visit = ledger_enter(cache);
    ledger_invalidate_all(&visit);
    cache->doubts += !cache->statistics.caching;
    ledger_leave(&visit);
    trust_renew(cache);
    return 0;
}

int reltap_cache_get_statistics(reltap_cache *cache, reltap_cache_statistics *statistics)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    if (!statistics)
        return fail(EINVAL, "reltap_cache_get_statistics: `statistics` is NULL");
    if (cache->late && (result = reltap_sync(cache->session)) < 0)
        return result;
    trust_renew(cache);
    struct visit visit = ledger_enter(cache);
    reltap_cache_statistics now = cache->statistics;
    now.size = sizeof now;
    now.hits = ledger_count_hits(&visit);
    ledger_leave(&visit);
    return struct_write(statistics, &now, sizeof now);
}
