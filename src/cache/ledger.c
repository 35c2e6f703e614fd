#include "cache/ledger.h"

#include <string.h>
#include <unistd.h>

/* Each slab is as large as all before it, so that there are few. */
enum { FIRST_SLAB = 30 };

struct slab {
    struct slab *older;
    size_t count, total; /* regions in this slab, and in this and all older ones */
    struct region regions[];
};

static void keep_spare(reltap_cache *cache, struct region *region)
{
    region->registered = region->inherited = false;
    region->next = cache->spare;
    cache->spare = region;
}

static bool add_slab(reltap_cache *cache)
{
    struct slab *older = cache->slabs;
    size_t before = older ? older->total : 0, count = older ? before : FIRST_SLAB;
    if (!lru_reserve(&cache->lru, &cache->arena, before + count))
        return false;
    struct slab *slab = arena_allocate(&cache->arena, sizeof *slab + count * sizeof(struct region));
    if (!slab)
        return false;
    *slab = (struct slab){.older = older, .count = count, .total = before + count};
    for (size_t i = count; i-- > 0;) {
        slab->regions[i].cache = cache;
        keep_spare(cache, &slab->regions[i]);
    }
    cache->slabs = slab;
    return true;
}

static void each_region(struct visit *visit, void (*act)(struct visit *, struct region *))
{
    for (struct slab *slab = visit->cache->slabs; slab; slab = slab->older)
        for (size_t i = 0; i < slab->count; i++)
            act(visit, &slab->regions[i]);
}

uint64_t ledger_count_hits(const struct visit *visit)
{
    uint64_t hits = visit->cache->statistics.hits;
    for (const struct slab *slab = visit->cache->slabs; slab; slab = slab->older)
        for (size_t i = 0; i < slab->count; i++)
            hits += hits_in(slab->regions[i].state);
    return hits;
}

struct region *ledger_new_region(struct visit *visit, struct span span, uint32_t access)
{
    reltap_cache *cache = visit->cache;
    if (!cache->spare && !add_slab(cache))
        return NULL;
    struct region *region = cache->spare;
    cache->spare = region->next;
    region->visible = (reltap_region){.size = sizeof region->visible,
                                      .access = access,
                                      .address = (void *)span.start,
                                      .length = span.end - span.start};
    region->state = STATE_HOLD | STATE_NOTIFY;
    cache->statistics.regions++;
    cache->statistics.bytes += region->visible.length;
    return region;
}

/* Ends a region that nobody holds or can find. */
static void retire(struct visit *visit, struct region *region)
{
    reltap_cache *cache = visit->cache;
    cache->statistics.hits += hits_in(atomic_exchange(&region->state, 0));
    if (!region->inherited) {
        cache->statistics.regions--;
        cache->statistics.bytes -= region->visible.length;
    }
    if (region->inherited || !region->registered) {
        keep_spare(cache, region);
        return;
    }
    region->registered = false;
    region->next = visit->doomed;
    visit->doomed = region;
    cache->dying++;
}

static void end_watch(struct visit *visit, struct region *region)
{
    struct span watch = region->watch;
    if (region->indexed || !watch.end)
        return;
    if (visit->forking) {
        visit->cache->old_watches = true;
        return;
    }
    region->watch.end = 0;
    reltap_unwatch(visit->cache->subscription, (void *)watch.start, watch.end - watch.start);
}

/* Takes a region out of the index. It is doomed as soon as nobody holds it. */
static void forget(struct visit *visit, struct region *region)
{
    reltap_cache *cache = visit->cache;
    index_remove(&cache->index, region);
    lru_remove(&cache->lru, region);
    region->indexed = false;
    end_watch(visit, region);
    region->state |= STATE_NOTIFY;
    if (!holds_in(atomic_fetch_and(&region->state, ~STATE_LISTED)))
        retire(visit, region);
}

bool ledger_index(struct visit *visit, struct region *region)
{
    reltap_cache *cache = visit->cache;
    struct span span = region_span(region);
    if (visit->forking || span.end > INDEX_LIMIT || !index_reserve(&cache->index, &cache->arena))
        return false;
    /* The new watch begins before the old ones end, so that no release falls between them. */
    if (reltap_watch(cache->subscription, region->visible.address, region->visible.length) < 0)
        return false;
    region->watch = span;
    for (struct region *old; (old = index_next(&cache->index, &span));) {
        cache->statistics.merges++;
        forget(visit, old);
    }
    index_add(&cache->index, region);
    region->indexed = true;
    return true;
}

static void invalidate(struct visit *visit, struct region *region)
{
    if (!region->indexed)
        return;
    visit->cache->statistics.invalidations++;
    forget(visit, region);
}

void ledger_invalidate(struct visit *visit, struct span span)
{
    for (struct region *region; (region = index_next(&visit->cache->index, &span));)
        invalidate(visit, region);
}

void ledger_invalidate_all(struct visit *visit)
{
    each_region(visit, invalidate);
}

static void doom(struct visit *visit, struct region *region)
{
    if (region->registered)
        retire(visit, region);
}

void ledger_doom_all(struct visit *visit)
{
    ledger_invalidate_all(visit);
    each_region(visit, doom);
}

bool ledger_evict(struct visit *visit)
{
    reltap_cache *cache = visit->cache;
    for (struct region *region; (region = lru_oldest(&cache->lru, cache->epoch));) {
        /* One that is held leaves the order, and its last put brings it back. */
        lru_remove(&cache->lru, region);
        if (holds_in(atomic_fetch_or(&region->state, STATE_NOTIFY)))
            continue;
        cache->statistics.evictions++;
        forget(visit, region);
        return true;
    }
    return false;
}

static bool over_limit(const reltap_cache *cache)
{
    return cache->statistics.regions > cache->options.max_regions ||
           cache->statistics.bytes > cache->options.max_bytes;
}

void ledger_trim(struct visit *visit)
{
    while (over_limit(visit->cache) && ledger_evict(visit))
        continue;
}

void ledger_review(struct visit *visit, struct region *region)
{
    uint64_t state = region->state;
    if (holds_in(state) || !(state & STATE_NOTIFY))
        return;
    if (!region->indexed) {
        retire(visit, region);
        return;
    }
    region->state &= ~STATE_NOTIFY;
    lru_add(&visit->cache->lru, region);
    ledger_trim(visit);
}

void ledger_abandon(struct visit *visit, struct region *region)
{
    if (region->indexed)
        forget(visit, region);
    retire(visit, region);
}

static void inherit(struct visit *visit, struct region *region)
{
    visit->cache->statistics.invalidations += region->indexed;
    region->indexed = false;
    region->place = 0;
    region->inherited = true;
    region->state = (region->state & ~STATE_LISTED) | STATE_NOTIFY;
    if (!holds_in(region->state))
        retire(visit, region);
}

/* The fork may have caught another thread in the middle of anything, so the child trusts only the
 * slabs and builds the rest anew. Its threads are all kept out by the work that is pending. */
static void start_afresh(struct visit *visit)
{
    reltap_cache *cache = visit->cache;
    memset(&cache->index, 0, sizeof cache->index);
    cache->spare = NULL;
    cache->lru.count = cache->dying = 0;
    cache->statistics.regions = cache->statistics.bytes = 0;
    cache->old_watches = true;
    each_region(visit, inherit);
}

static void on_span(void *visit, struct span span)
{
    ledger_invalidate(visit, span);
}

static void do_pending_work(struct visit *visit)
{
    reltap_cache *cache = visit->cache;
    uint64_t count = pending_count(&cache->pending);
    if (!count)
        return;
    unsigned notes = pending_take_notes(&cache->pending);
    if (notes & PENDING_IN_CHILD)
        start_afresh(visit);
    else if (notes)
        ledger_invalidate_all(visit);
    cache->doubts += !!(notes & PENDING_COVERAGE);
    cache->statistics.overflows += !!(notes & PENDING_OVERFLOW);
    pending_take_spans(&cache->pending, on_span, visit);
    pending_finish(&cache->pending, count);
}

void ledger_note_child(reltap_cache *cache)
{
    cache->forker = getpid();
    pthread_mutex_init(&cache->lock, NULL);
    pending_reset(&cache->pending);
    pending_post_note(&cache->pending, PENDING_IN_CHILD | PENDING_COVERAGE);
}

struct visit ledger_enter(reltap_cache *cache)
{
    struct visit visit = {.cache = cache};
    /* Child handlers that were registered before ours run before we hear that this is a child. */
    if (cache->forks && cache->forker != getpid())
        ledger_note_child(cache);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
    pthread_mutex_lock(&cache->lock);
    atomic_store_explicit(&cache->epoch, cache->epoch + 1, memory_order_relaxed);
    visit.forking = cache->forks;
    do_pending_work(&visit);
    if (cache->old_watches && !visit.forking) {
        cache->old_watches = false;
        each_region(&visit, end_watch);
    }
    return visit;
}

static void deregister_all(reltap_cache *cache, struct region *doomed)
{
    for (const struct region *region = doomed; region; region = region->next)
        cache->options.deregister_region(&region->visible, cache->options.data);
    pthread_mutex_lock(&cache->lock);
    for (struct region *next; doomed; doomed = next) {
        next = doomed->next;
        keep_spare(cache, doomed);
        cache->dying--;
        cache->statistics.deregistrations++;
    }
    pthread_mutex_unlock(&cache->lock);
}

void ledger_leave(struct visit *visit)
{
    pthread_mutex_unlock(&visit->cache->lock);
    if (visit->doomed)
        deregister_all(visit->cache, visit->doomed);
    pthread_setcancelstate(visit->cancel_state, NULL);
}

void ledger_settle(reltap_cache *cache)
{
    struct visit visit = ledger_enter(cache);
    ledger_leave(&visit);
}
