#include "cache/regions.h"

#include "cache/last_error.h"

#include <inttypes.h>

static void each_region(const reltap_cache *cache, void (*act)(void *region, void *), void *data)
{
    pool_each(&cache->region_pool, sizeof(struct region), act, data);
}

static struct overlaps every_kept_region(const reltap_cache *cache)
{
    return index_overlaps(&cache->index, (struct span){0, INDEX_LIMIT});
}

uint64_t regions_count_hits(const reltap_cache *cache)
{
    uint64_t hits = cache->statistics.hits - cache->unfit_hits;
    struct overlaps walk = every_kept_region(cache);
    for (const struct region *region; (region = index_next(&walk));)
        hits += hits_in(region->state);
    return hits;
}

static void push(struct region **list, struct region *region)
{
    region->next = *list;
    *list = region;
}

static void set_state(struct region *region, uint64_t state)
{
    atomic_store_explicit(&region->state, state, memory_order_release);
}

struct region *regions_new(reltap_cache *cache, struct span span, uintptr_t tag, uint32_t access)
{
    struct region *region = cache->spare;
    if (region) {
        cache->spare = region->next;
    } else {
        if (!(region = pool_take(&cache->region_pool, sizeof *region)))
            return NULL;
        region->cache = cache;
    }
    region->visible.size = sizeof region->visible;
    STORE(region->visible.access, access, RELAXED);
    STORE(region->visible.address, (void *)(span.start ^ tag), RELAXED);
    STORE(region->visible.length, span.end - span.start, RELAXED);
    set_state(region, STATE_HOLD | STATE_NOTIFY);
    cache->statistics.regions++;
    cache->statistics.bytes += region->visible.length;
    return region;
}

bool regions_keep(reltap_cache *cache, struct region *region, reltap_check *check)
{
    if (!index_add(&cache->index, region))
        return false;
    region->check = check;
    set_state(region, STATE_HOLD | STATE_REGISTERING | (check ? STATE_CHECKED : 0));
    STORE(region->used, stamp_of(cache->epoch, 0), RELAXED);
    lru_add(&cache->lru, region);
    return true;
}

/* Ends a region that nobody holds or can find, and whose last state was `state`. */
static void retire(reltap_cache *cache, struct region *region, uint64_t state, bool registered)
{
    bool ours = !(state & STATE_INHERITED);
    set_state(region, 0);
    if (state & STATE_CHECKED)
        reltap_check_close(region->check);
    cache->statistics.regions -= ours;
    cache->statistics.bytes -= ours ? region->visible.length : 0;
    cache->deregistering += ours && registered;
    push(ours && registered ? &cache->retired : &cache->spare, region);
}

static void unwatch(const reltap_cache *cache, const struct region *region)
{
    reltap_unwatch(cache->subscription, (void *)region_span(region).start, region->visible.length);
}

/* The watch ends last, so that a forked child never ends it a second time. */
void regions_forget(reltap_cache *cache, struct region *region)
{
    uint64_t state = region->state;
    index_remove(&cache->index, region);
    if (!(state & STATE_NOTIFY))
        lru_remove(&cache->lru, region);
    while (!atomic_compare_exchange_weak(&region->state, &state,
                                         (state & ~STATE_INDEXED) | STATE_NOTIFY))
        continue;
    cache->statistics.hits += hits_in(state);
    if (!holds_in(state))
        retire(cache, region, state, true);
    unwatch(cache, region);
}

void regions_abandon(reltap_cache *cache, struct region *region)
{
    if (region->state & STATE_INDEXED)
        regions_forget(cache, region);
    retire(cache, region, region->state, false);
}

void regions_invalidate(void *address, uint64_t length, void *data)
{
    reltap_cache *cache = data;
    uintptr_t start = untagged((uintptr_t)address);
    struct overlaps walk =
        index_overlaps(&cache->index, (struct span){start, page_end(start, length)});
    for (struct region *region; length && (region = index_next(&walk));) {
        cache->statistics.invalidations++;
        regions_forget(cache, region);
    }
}

bool regions_evict(reltap_cache *cache)
{
    for (struct region *region; (region = lru_oldest(&cache->lru, cache->epoch));) {
        if (holds_in(region->state)) {
            /* It leaves the order, and its last put brings it back. */
            lru_remove(&cache->lru, region);
            if (holds_in(atomic_fetch_or(&region->state, STATE_NOTIFY)))
                continue;
        }
        cache->statistics.evictions++;
        regions_forget(cache, region);
        return true;
    }
    return false;
}

static bool over_limit(const reltap_cache *cache)
{
    return cache->statistics.regions > cache->options.max_regions ||
           cache->statistics.bytes > cache->options.max_bytes;
}

void regions_trim(reltap_cache *cache)
{
    while (over_limit(cache) && regions_evict(cache))
        continue;
}

void regions_review(reltap_cache *cache, struct region *region)
{
    uint64_t state = region->state;
    if (holds_in(state) || !(state & STATE_NOTIFY))
        return;
    if (!(state & STATE_INDEXED)) {
        retire(cache, region, state, true);
        return;
    }
    region->state &= ~STATE_NOTIFY;
    lru_add(&cache->lru, region);
    regions_trim(cache);
}

static void disown(void *record, void *data)
{
    reltap_cache *cache = data;
    struct region *region = record;
    uint64_t state = region->state;
    if (state & STATE_INDEXED) {
        cache->statistics.invalidations++;
        cache->statistics.hits += hits_in(state);
        unwatch(cache, region);
    }
    region->cache = cache;
    region->state &= ~STATE_INDEXED; /* another thread may be putting it */
    region->state |= STATE_NOTIFY | STATE_INHERITED;
    regions_review(cache, region);
}

/* A fork may have caught another thread in the middle of anything, so the child believes only the
 * pool of regions and builds the rest anew. */
static void rebuild_in_child(reltap_cache *cache)
{
    index_abandon(&cache->index);
    cache->lru = (struct lru){0};
    cache->spare = cache->retired = NULL;
    cache->deregistering = 0;
    cache->statistics.regions = cache->statistics.bytes = 0;
    each_region(cache, disown, cache);
    if (!(cache->options.flags & RELTAP_CACHE_OFF))
        trust_doubt(&cache->trust);
    cache->generation = fork_generation();
}

/* Copy-on-write can give the parent new pages, and leave the registered ones to the child. */
static void forget_those_a_fork_ends(reltap_cache *cache)
{
    struct overlaps walk = every_kept_region(cache);
    for (struct region *region; (region = index_next(&walk));) {
        if (!(region->state & STATE_LISTED &&
              region->visible.flags & RELTAP_REGION_SURVIVES_FORK)) {
            cache->statistics.invalidations++;
            regions_forget(cache, region);
        }
    }
}

static void drain(reltap_cache *cache)
{
    uint64_t pending = cache->pending;
    int result = reltap_backlog_drain(cache->backlog, regions_invalidate, cache);
    cache->statistics.overflows += result == RELTAP_BACKLOG_OVERFLOWED;
    if (cache->forked && atomic_exchange(&cache->forked, false))
        forget_those_a_fork_ends(cache);
    cache->pending -= pending;
}

static void take_lock(reltap_cache *cache)
{
    fork_lock_take(&cache->lock);
    if (unlikely(is_inherited(cache)))
        rebuild_in_child(cache);
    atomic_store_explicit(&cache->epoch, cache->epoch + 1, memory_order_relaxed);
}

void regions_lock(reltap_cache *cache)
{
    take_lock(cache);
    if (unlikely(cache->pending))
        drain(cache);
}

/* Logs a failure, and leaves the thread's last error message as it was. */
static bool deregister(const reltap_cache *cache, const struct region *region)
{
    struct last_error before;
    last_error_save(&before);
    cache->options.deregister_region(&region->visible, cache->options.data);
    bool failed = *last_error();
    if (failed) {
        char warning[sizeof before.message + 80];
        snprintf(warning, sizeof warning, "%" PRIu64 " bytes at %p may stay pinned: %s",
                 region->visible.length, region->visible.address, last_error());
        reltap_log(cache->session, RELTAP_LOG_ERROR, warning);
    }
    last_error_restore(&before);
    return !failed;
}

static void deregister_retired(reltap_cache *cache, struct region *retired)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    uint64_t failures = 0;
    for (const struct region *region = retired; region; region = region->next)
        failures += !deregister(cache, region);
    fork_lock_take(&cache->lock);
    cache->statistics.failed_deregistrations += failures;
    for (struct region *next; retired; retired = next) {
        next = retired->next;
        push(&cache->spare, retired);
        cache->deregistering--;
        cache->statistics.deregistrations++;
    }
    fork_lock_give(&cache->lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void regions_unlock(reltap_cache *cache)
{
    struct region *retired = cache->retired;
    cache->retired = NULL;
    fork_lock_give(&cache->lock);
    if (retired)
        deregister_retired(cache, retired);
}

/* It drains even while `pending` is 0, which rises only after the descriptor has become readable.
 */
void regions_settle(reltap_cache *cache)
{
    take_lock(cache);
    drain(cache);
    regions_unlock(cache);
}

static void deregister_if_ours(void *record, void *data)
{
    const reltap_cache *cache = data;
    const struct region *region = record;
    if (region->state && !(region->state & STATE_INHERITED) && !is_inherited(cache))
        deregister(cache, region);
}

void regions_free(reltap_cache *cache)
{
    each_region(cache, deregister_if_ours, cache);
    index_free(&cache->index);
    pool_free(&cache->region_pool);
}
