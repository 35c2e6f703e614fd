/* The hit path. It takes no lock, and writes only its region and a counter of its thread's. */
#include "base/error.h"
#include "base/thread.h"
#include "cache/miss.h"

#include <errno.h>

static _Thread_local uint64_t ticks __attribute__((tls_model("initial-exec")));

static __attribute__((noinline)) int review(struct region *region)
{
    struct visit visit = ledger_enter(region->cache);
    ledger_review(&visit, region);
    ledger_leave(&visit);
    return 0;
}

/* Takes `amount`, which includes one hold, off the state. It looks only afterwards, since a load
 * so soon after the get's atomic operation stalls. */
static inline int drop(struct region *region, uint64_t amount)
{
    uint64_t before = atomic_fetch_sub_explicit(&region->state, amount, memory_order_release);
    if (unlikely(holds_in(before) == 0)) {
        region->state += amount;
        return fail_with(EINVAL, "reltap_cache_put: the region is not held");
    }
    return unlikely(before & STATE_NOTIFY) && holds_in(before) == 1 ? review(region) : 0;
}

/* Whether the call may go ahead with no check or chore. It calls nothing, so needs no frame. */
static inline bool is_routine(const reltap_cache *cache)
{
    const struct thread *self = this_thread;
    return likely(self && cache && !thread_in_callback(self) && !pending_count(&cache->pending));
}

static __attribute__((noinline)) int get_instead(reltap_cache *cache, const void *address,
                                                 uint64_t length, uint32_t access,
                                                 const reltap_region **found, struct region *unfit)
{
    drop(unfit, STATE_HOLD + STATE_HIT);
    return miss_get(cache, address, length, access, found);
}

static inline int look_up(reltap_cache *cache, const void *address, uint64_t length,
                          uint32_t access, const reltap_region **found)
{
    struct region *region = index_find(&cache->index, (uintptr_t)address);
    if (unlikely(!region || !region_hold(region)))
        return miss_get(cache, address, length, access, found);
    if (unlikely(!region_covers(region, (uintptr_t)address, length, access)))
        return get_instead(cache, address, length, access, found, region);
    *found = &region->visible;
    return 0;
}

static __attribute__((noinline)) int get_with_care(reltap_cache *cache, const void *address,
                                                   uint64_t length, uint32_t access,
                                                   const reltap_region **region)
{
    int result = check_call(cache, "reltap_cache_get");
    if (result < 0)
        return result;
    if (!region)
        return fail_with(EINVAL, "reltap_cache_get: `region` is NULL");
    if (cache->late && (result = reltap_sync(cache->session)) < 0)
        return result;
    if (pending_count(&cache->pending))
        ledger_settle(cache);
    return look_up(cache, address, length, access, region);
}

int reltap_cache_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                     const reltap_region **region)
{
    if (likely(is_routine(cache) && region && !cache->late))
        return look_up(cache, address, length, access, region);
    return get_with_care(cache, address, length, access, region);
}

static inline int stamp_and_drop(reltap_cache *cache, struct region *region)
{
    if (unlikely(!region || region->cache != cache))
        return fail_with(EINVAL, "reltap_cache_put: the region is not one of this cache's");
    uint64_t epoch = atomic_load_explicit(&cache->epoch, memory_order_relaxed);
    atomic_store_explicit(&region->used_epoch, epoch, memory_order_relaxed);
    atomic_store_explicit(&region->used_tick, ++ticks, memory_order_relaxed);
    return drop(region, STATE_HOLD);
}

static __attribute__((noinline)) int put_with_care(reltap_cache *cache, struct region *region)
{
    int result = check_call(cache, "reltap_cache_put");
    if (result < 0)
        return result;
    ledger_settle(cache);
    return stamp_and_drop(cache, region);
}

int reltap_cache_put(reltap_cache *cache, const reltap_region *held)
{
    struct region *region = (struct region *)held;
    return is_routine(cache) ? stamp_and_drop(cache, region) : put_with_care(cache, region);
}
