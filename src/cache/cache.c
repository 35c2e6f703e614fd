/* Opening and closing a cache, and the calls that concern all of it. */
#include "base/error.h"
#include "cache/drain_thread.h"
#include "cache/events.h"
#include "cache/regions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int read_options(reltap_cache_options *options, const reltap_cache_options *given)
{
    int result = struct_read(options, sizeof *options, given, "reltap_cache_options");
    if (result < 0)
        return result;
    if (!options->register_region || !options->deregister_region)
        return fail(EINVAL, "reltap_cache_open: register_region and deregister_region are needed");
    if (options->flags & ~(RELTAP_CACHE_OFF | RELTAP_CACHE_DRAIN_THREAD | RELTAP_CACHE_TRUST_ALL))
        return fail(EINVAL, "reltap_cache_open: unknown flags %#x", options->flags);
    if (options->alignment & (options->alignment - 1))
        return fail(EINVAL, "reltap_cache_open: the alignment %" PRIu64 " is not a power of two",
                    options->alignment);
    if (options->alignment < page_size())
        options->alignment = page_size();
    if (!options->max_regions)
        options->max_regions = UINT64_MAX;
    if (!options->max_bytes)
        options->max_bytes = UINT64_MAX;
    return 0;
}

static void destroy(void *data)
{
    reltap_cache *cache = data;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    regions_free(cache);
    reltap_backlog_close(cache->backlog);
    free(cache);
    pthread_setcancelstate(cancel_state, NULL);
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
    reltap_cache *cache = aligned_alloc(CACHE_LINE, sizeof *cache);
    if (!cache)
        return fail(ENOMEM, "reltap_cache_open: no memory for the cache");
    memset(cache, 0, sizeof *cache);
    cache->session = session;
    cache->options = options;
    cache->generation = fork_generation();
    result = reltap_backlog_open(&cache->backlog);
    if (result < 0 || (result = events_subscribe(cache, destroy)) < 0) {
        destroy(cache);
        return result;
    }
    if (options.flags & RELTAP_CACHE_DRAIN_THREAD && (result = drain_thread_start(cache)) < 0) {
        reltap_cache_close(cache);
        return result;
    }
    events_ask_coverage(cache);
    *opened = cache;
    return 0;
}

int reltap_cache_close(reltap_cache *cache)
{
    int result = cache ? check_call(cache, __func__) : 0;
    if (!cache || result < 0)
        return result;
    reltap_unsubscribe(cache->drain_thread.subscription);
    return reltap_unsubscribe(cache->subscription); /* which calls `destroy` */
}

int reltap_cache_invalidate(reltap_cache *cache, const void *address, uint64_t length)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    regions_lock(cache);
    regions_invalidate((void *)address, length, cache);
    regions_unlock(cache);
    return 0;
}

int reltap_cache_flush(reltap_cache *cache)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    reltap_cache_invalidate(cache, NULL, UINT64_MAX);
    if (!trust_holds(&cache->trust))
        events_doubt_coverage(cache);
    events_ask_coverage(cache);
    return 0;
}

int reltap_cache_descriptor(reltap_cache *cache)
{
    int result = check_call(cache, __func__);
    return result < 0 ? result : reltap_backlog_descriptor(cache->backlog);
}

int reltap_cache_drain(reltap_cache *cache)
{
    int result = check_call(cache, __func__);
    if (result < 0 || (result = events_sync(cache)) < 0)
        return result;
    regions_settle(cache);
    return 0;
}

int reltap_cache_get_statistics(reltap_cache *cache, reltap_cache_statistics *statistics)
{
    int result = check_call(cache, __func__);
    if (result < 0)
        return result;
    if (!statistics)
        return fail(EINVAL, "reltap_cache_get_statistics: `statistics` is NULL");
    events_ask_coverage(cache);
    if ((result = events_sync(cache)) < 0)
        return result;
    regions_settle(cache); /* so that what was released has been deregistered, and counts so */
    regions_lock(cache);
    reltap_cache_statistics now = cache->statistics;
    now.size = sizeof now;
    now.hits = regions_count_hits(cache);
    regions_unlock(cache);
    now.caching = trust_holds(&cache->trust);
    if (now.caching)
        now.reason[0] = '\0';
    else if (!now.reason[0])
        strcpy(now.reason, "coverage is in doubt, and the next get asks for it again");
    return struct_write(statistics, &now, sizeof now);
}
