/* The hit path. It takes no lock, and writes only its region and a counter of its thread's. */
#include "base/error.h"
#include "base/foreign_thread.h"
#include "base/thread.h"
#include "cache/events.h"
#include "cache/miss.h"
#include "cache/regions.h"

#include <errno.h>

static _Thread_local uint32_t ticks __attribute__((tls_model("initial-exec")));

NOINLINE static int review(struct region *region)
{
    reltap_cache *cache = region->cache;
    regions_lock(cache);
    regions_review(cache, region);
    regions_unlock(cache);
    return 0;
}

/* Ends a hold. It looks only afterwards, since a load so soon after the get's atomic operation
 * stalls. */
static inline int drop(struct region *region)
{
    uint64_t before = atomic_fetch_sub_explicit(&region->state, STATE_HOLD, memory_order_release);
    if (unlikely(holds_in(before) == 0)) {
        region->state += STATE_HOLD;
        return fail_with(EINVAL, "reltap_cache_put: the region is not held");
    }
    return unlikely(before & STATE_NOTIFY) && holds_in(before) == 1 ? review(region) : 0;
}

static void drop_unfit(struct region *region)
{
    region->cache->unfit_hits++;
    drop(region);
}

/* Whether a call may go ahead with no check and no drain. It calls nothing, so needs no frame. */
static inline bool is_routine(const reltap_cache *cache)
{
    const struct thread *self = this_thread;
    return likely(self && cache && !thread_in_callback(self) && !cache->pending);
}

/* Adds a hold to a region that serves the get. The region may be reused at any moment until it is
 * held, so it is judged again afterwards. */
static bool hold_if_fit(struct region *region, const void *address, uint64_t length,
                        uint32_t access)
{
    if (!region || !region_covers(region, address, length, access) || !region_hold(region, 0))
        return false;
    if (region_covers(region, address, length, access) &&
        region_passes_check(region, address, length))
        return true;
    drop_unfit(region);
    return false;
}

/* Searches every layer, if the index can be believed as it stands. */
static bool search(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                   const reltap_region **found)
{
    if (cache->pending || is_inherited(cache) || !trust_holds(&cache->trust))
        return false;
    for (const struct layer *layer = LOAD(cache->index.layers, ACQUIRE); layer;
         layer = layer->next) {
        struct region *region = index_find(layer, untagged((uintptr_t)address));
        if (hold_if_fit(region, address, length, access)) {
            *found = &region->visible;
            return true;
        }
    }
    return false;
}

/* `unfit` is a region that was held in vain, or NULL. */
NOINLINE static int search_or_register(reltap_cache *cache, const void *address, uint64_t length,
                                       uint32_t access, const reltap_region **found,
                                       struct region *unfit)
{
    if (unfit)
        drop_unfit(unfit);
    return search(cache, address, length, access, found)
               ? 0
               : miss_get(cache, address, length, access, found);
}

NOINLINE static int get_with_care(reltap_cache *cache, const void *address, uint64_t length,
                                  uint32_t access, const reltap_region **region)
{
    int result = check_call(cache, "reltap_cache_get");
    if (result < 0)
        return result;
    if (!region)
        return fail_with(EINVAL, "reltap_cache_get: `region` is NULL");
    events_ask_coverage(cache);
    result = events_sync(cache);
    return result < 0 ? result : search_or_register(cache, address, length, access, region, NULL);
}

/* It tries only the first layer that has the rights, which as a rule is the only one. */
int reltap_cache_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                     const reltap_region **found)
{
    if (unlikely(!is_routine(cache) || !found || cache->generation != LOAD(*fork_word(), RELAXED) ||
                 foreign_threads_are_untold() ||
                 (cache->trust.word & TRUST_FLAGS) != (TRUST_ANSWERED | TRUST_CACHEABLE)))
        return get_with_care(cache, address, length, access, found);
    const struct layer *layer = LOAD(cache->index.layers, ACQUIRE);
    while (likely(layer) && unlikely(access & ~LOAD(layer->access, RELAXED)))
        layer = layer->next;
    struct region *region = likely(layer) ? index_find(layer, untagged((uintptr_t)address)) : NULL;
    if (unlikely(!region) && !(layer && layer->next))
        return miss_get(cache, address, length, access, found);
    if (unlikely(!region || !region_hold(region, STATE_CHECKED)))
        return search_or_register(cache, address, length, access, found, NULL);
    if (unlikely(!region_covers(region, address, length, access)))
        return search_or_register(cache, address, length, access, found, region);
    *found = &region->visible;
    return 0;
}

int reltap_cache_lookup(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                        const reltap_region **region)
{
    int result = check_call(cache, __func__);
    if (result < 0 || (result = events_sync(cache)) < 0)
        return result;
    if (!region)
        return fail_with(EINVAL, "reltap_cache_lookup: `region` is NULL");
    return search(cache, address, length, access, region)
               ? 0
               : miss_lookup(cache, address, length, access, region);
}

static inline int stamp_and_drop(reltap_cache *cache, struct region *region)
{
    if (unlikely(!region || region->cache != cache))
        return fail_with(EINVAL, "reltap_cache_put: the region is not one of this cache's");
    uint32_t epoch = atomic_load_explicit(&cache->epoch, memory_order_relaxed);
    STORE(region->used, stamp_of(epoch, ++ticks), RELAXED);
    return drop(region);
}

NOINLINE static int put_with_care(reltap_cache *cache, struct region *region)
{
    int result = check_call(cache, "reltap_cache_put");
    if (result < 0)
        return result;
    regions_settle(cache);
    return stamp_and_drop(cache, region);
}

int reltap_cache_put(reltap_cache *cache, const reltap_region *held)
{
    struct region *region = held ? CONTAINER(held, struct region, visible) : NULL;
    return is_routine(cache) ? stamp_and_drop(cache, region) : put_with_care(cache, region);
}
