#include "cache/regions.h"

#include <unistd.h>

static void each_region(const reltap_cache *cache, void (*act)(void *region, void *), void *data)
{
    pool_each(&cache->region_pool, sizeof(struct region), act, data);
}

static void add_hits(void *region, void *hits)
{
    *(uint64_t *)hits += hits_in(((struct region *)region)->state);
}

uint64_t regions_count_hits(const reltap_cache *cache)
{
    uint64_t hits = cache->statistics.hits;
    each_region(cache, add_hits, &hits);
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

bool regions_keep(reltap_cache *cache, struct region *region)
{
    if (!index_add(&cache->index, region))
        return false;
    set_state(region, STATE_HOLD | STATE_REGISTERING);
    STORE(region->used, stamp_of(cache->epoch, 0), RELAXED);
    lru_add(&cache->lru, region);
    return true;
}

/* Ends a region that nobody holds or can find, and whose last state was `state`. */
static void retire(reltap_cache *cache, struct region *region, uint64_t state, bool registered)
{
    bool ours = !(state & STATE_INHERITED);
    set_state(region, 0);
    cache->statistics.hits += hits_in(state);
    cache->statistics.regions -= ours;
    cache->statistics.bytes -= ours ? region->visible.length : 0;
    cache->dying += ours && registered;
    push(ours && registered ? &cache->doomed : &cache->spare, region);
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
    if (!holds_in(state))
        retire(cache, region, state, true);
    unwatch(cache, region);
}

void regions_abandon(reltap_cache *cache, struct region *region)
{
    if (region->state & STATE_INDEXED)
        regions_forget(cache, region);
    retire(cache, region, 0, false);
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
        unwatch(cache, region);
    }
    region->cache = cache;
    region->state = (state & ~STATE_INDEXED) | STATE_NOTIFY | STATE_INHERITED;
    regions_review(cache, region);
}

/* A fork may have caught another thread in the middle of anything, so the child believes only the
 * pool of regions and builds the rest anew. `pending` keeps its threads out until then. */
static void rebuild_in_child(reltap_cache *cache)
{
    index_abandon(&cache->index);
    cache->lru = (struct lru){0};
    cache->spare = cache->doomed = NULL;
    cache->dying = 0;
    cache->statistics.regions = cache->statistics.bytes = 0;
    each_region(cache, disown, cache);
    cache->inherited = false;
}

void regions_enter_child(reltap_cache *cache)
{
    cache->forker = getpid();
    cache->inherited = true;
    pthread_mutex_init(&cache->lock, NULL);
    cache->pending++;
}

void regions_notice_child(reltap_cache *cache)
{
    if (unlikely(cache->forks) && cache->forker != getpid())
        regions_enter_child(cache);
}

static void drain(reltap_cache *cache)
{
    uint64_t pending = cache->pending;
    if (cache->inherited)
        rebuild_in_child(cache);
    int result = reltap_backlog_drain(cache->backlog, regions_invalidate, cache);
    cache->statistics.overflows += result == RELTAP_BACKLOG_OVERFLOWED;
    cache->pending -= pending;
}

static void take_lock(reltap_cache *cache)
{
    regions_notice_child(cache);
    pthread_mutex_lock(&cache->lock);
    atomic_store_explicit(&cache->epoch, cache->epoch + 1, memory_order_relaxed);
}

void regions_lock(reltap_cache *cache)
{
    take_lock(cache);
    if (unlikely(cache->pending))
        drain(cache);
}

static void deregister(const reltap_cache *cache, const struct region *region)
{
    cache->options.deregister_region(&region->visible, cache->options.data);
}

static void deregister_doomed(reltap_cache *cache, struct region *doomed)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (const struct region *region = doomed; region; region = region->next)
        deregister(cache, region);
    pthread_mutex_lock(&cache->lock);
    for (struct region *next; doomed; doomed = next) {
        next = doomed->next;
        push(&cache->spare, doomed);
        cache->dying--;
        cache->statistics.deregistrations++;
    }
    pthread_mutex_unlock(&cache->lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void regions_unlock(reltap_cache *cache)
{
    struct region *doomed = cache->doomed;
    cache->doomed = NULL;
    pthread_mutex_unlock(&cache->lock);
    if (doomed)
        deregister_doomed(cache, doomed);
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
    if (region->state && !(region->state & STATE_INHERITED) && !cache->inherited)
        deregister(cache, region);
}

void regions_free(reltap_cache *cache)
{
    each_region(cache, deregister_if_ours, cache);
    index_free(&cache->index);
    pool_free(&cache->region_pool);
}
