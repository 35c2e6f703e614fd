#include "cache/miss.h"

#include "base/error.h"
#include "base/thread.h"
#include "cache/regions.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

/* Other threads can take the room that eviction makes, and their deregistrations can wait for a
 * lock that our caller holds. Neither may keep a get from returning. Each pause is longer by one
 * step, which makes two seconds in all. */
enum { MAX_RETRIES = 200, PAUSE_STEP_NS = 100000 };

/* A merged region is at most this many times as long as its request. That bounds the bytes that
 * are ever pinned by the same multiple of the bytes that missed, whatever the order of the gets. */
enum { MAX_GROWTH = 2 };

struct request {
    struct span span; /* aligned as the cache's regions are */
    uintptr_t tag;
    uint32_t access;
};

static uint64_t length_of(struct span span)
{
    return span.end - span.start;
}

static bool encloses(struct span outer, struct span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static int read_request(const reltap_cache *cache, const void *address, uint64_t length,
                        uint32_t access, const char *function, struct request *request)
{
    uintptr_t start = untagged((uintptr_t)address), mask = cache->options.alignment - 1, end = 0;
    bool wraps =
        __builtin_add_overflow(start, length, &end) || __builtin_add_overflow(end, mask, &end);
    *request = (struct request){{start & ~mask, end & ~mask}, tag_of(address), access};
    if (!length)
        return fail(EINVAL, "%s: the length is 0", function);
    if (wraps)
        return fail(EINVAL, "%s: %" PRIu64 " bytes at %p pass the end of memory", function, length,
                    address);
    return 0;
}

/* What the index has to offer a request. */
struct survey {
    struct region *hit; /* held */
    bool overlaps;
    bool awaited;       /* another thread is registering a region that covers it */
    uint32_t inherited; /* the rights of regions of just the same pages */
};

static struct survey survey(reltap_cache *cache, const struct request *request)
{
    struct survey found = {0};
    struct overlaps walk = index_overlaps(&cache->index, request->span);
    for (struct region *region; (region = index_next(&walk));) {
        found.overlaps = true;
        if (tag_of(region->visible.address) != request->tag ||
            !encloses(region_span(region), request->span))
            continue;
        if (request->access & ~region->visible.access) {
            if (region->visible.length == length_of(request->span))
                found.inherited |= region->visible.access;
        } else if (region->state & STATE_REGISTERING) {
            found.awaited = true;
        } else if (!region_passes_check(region, (void *)request->span.start,
                                        length_of(request->span))) {
            cache->statistics.invalidations++;
            regions_forget(cache, region);
        } else if (region_hold(region, 0)) {
            found.hit = region;
            break;
        } else {
            regions_forget(cache, region); /* its counts are full */
        }
    }
    return found;
}

/* Widens a request over the regions that it overlaps. Only those with the very same rights are
 * taken in, so that no page gains a right, and none loses one that it had. */
static struct span merged_span(const reltap_cache *cache, const struct request *request)
{
    struct span merged = request->span;
    struct overlaps walk = index_overlaps(&cache->index, merged);
    for (const struct region *region; (region = index_next(&walk));) {
        struct span wider = span_union(merged, region_span(region));
        if (region->visible.access == request->access &&
            tag_of(region->visible.address) == request->tag &&
            length_of(wider) / MAX_GROWTH <= length_of(request->span) &&
            length_of(wider) <= cache->options.max_bytes)
            merged = wider;
    }
    return merged;
}

/* Forgets the regions that serve no get which a region for `request` would not. */
static void supersede(reltap_cache *cache, const struct request *request)
{
    struct overlaps walk = index_overlaps(&cache->index, request->span);
    for (struct region *region; (region = index_next(&walk));) {
        if (tag_of(region->visible.address) == request->tag &&
            encloses(request->span, region_span(region)) &&
            !(region->visible.access & ~request->access)) {
            cache->statistics.merges++;
            regions_forget(cache, region);
        }
    }
}

static struct region *new_region(reltap_cache *cache, const struct request *request)
{
    return regions_new(cache, request->span, request->tag, request->access);
}

static bool watch(reltap_cache *cache, struct span span, reltap_check **check)
{
    void *start = (void *)span.start;
    int result = cache->options.flags & RELTAP_CACHE_TRUST_ALL
                     ? reltap_watch(cache->subscription, start, length_of(span))
                     : reltap_watch_checked(cache->subscription, start, length_of(span), check);
    cache->statistics.refused += result == -ENOTSUP || result == -ENODEV;
    return result >= 0;
}

/* An unregistered region for the request that is watched and in the index, or NULL. */
static struct region *new_kept_region(reltap_cache *cache, const struct request *request,
                                      bool overlaps)
{
    reltap_check *check = NULL;
    if (!trust_holds(&cache->trust) || forks_in(cache->forks) || request->span.end > INDEX_LIMIT ||
        !watch(cache, request->span, &check))
        return NULL;
    if (overlaps)
        supersede(cache, request);
    struct region *region = new_region(cache, request);
    if (region && regions_keep(cache, region, check))
        return region;
    if (region)
        regions_abandon(cache, region);
    reltap_check_close(check);
    reltap_unwatch(cache->subscription, (void *)request->span.start, length_of(request->span));
    return NULL;
}

/* An unregistered region for the request, in the index if it may be kept, or NULL. */
static struct region *admit(reltap_cache *cache, const struct request *request,
                            const struct survey *found, bool merge)
{
    struct request wide = *request;
    if (merge && found->overlaps) {
        wide.access |= found->inherited;
        wide.span = merged_span(cache, &wide);
    }
    /* Threads that replaced each other's unfinished regions might never cache anything. */
    struct region *region = found->awaited ? NULL : new_kept_region(cache, &wide, found->overlaps);
    if (!region)
        region = new_region(cache, request);
    regions_trim(cache);
    return region;
}

static bool is_shortage(int error)
{
    return error == -ENOMEM || error == -ENOSPC || error == -ENOBUFS || error == -EAGAIN ||
           error == -EMFILE || error == -EDQUOT;
}

/* Evicts twice as many regions at each retry, so that a large request does not fail once for each
 * small region in its way. `seen` is the count of deregistrations before the call that failed.
 * Returns whether asking again could help. */
static bool make_room(reltap_cache *cache, unsigned retries, uint64_t *seen)
{
    regions_lock(cache);
    uint64_t batch = retries < 63 ? UINT64_C(1) << retries : UINT64_MAX;
    /* A region that is hit just as it is evicted frees nothing yet. */
    for (uint64_t tried = 0; (tried < batch || !cache->retired) && regions_evict(cache); tried++)
        continue;
    bool freed = cache->retired || cache->statistics.deregistrations != *seen;
    bool freeing = cache->deregistering != 0;
    *seen = cache->statistics.deregistrations;
    regions_unlock(cache);
    if (!freed && freeing)
        nanosleep(&(struct timespec){.tv_nsec = (retries + 1L) * PAUSE_STEP_NS}, NULL);
    return freed || freeing;
}

/* Lets a region that has been registered be hit, unless it has left the index meanwhile. */
static bool list(struct region *region)
{
    uint64_t state = region->state;
    while (state & STATE_REGISTERING)
        if (atomic_compare_exchange_weak(&region->state, &state,
                                         state ^ (STATE_REGISTERING | STATE_LISTED)))
            return true;
    return false;
}

/* Lists or drops a region after its registration, which was counted beforehand as a success. The
 * usual outcome needs no lock. */
static void conclude(reltap_cache *cache, struct region *region, int result, unsigned retries)
{
    if (likely(result == 0 && !retries && !cache->pending && list(region)))
        return;
    regions_lock(cache);
    cache->statistics.failures += retries + (result < 0);
    cache->statistics.registrations -= result < 0;
    if (result < 0)
        regions_abandon(cache, region);
    else if (!list(region))
        cache->statistics.uncached++;
    regions_unlock(cache);
}

static int call_registrar(const reltap_cache *cache, reltap_region *region)
{
    char *message = this_thread->error;
    region->handle = NULL;
    region->key = region->flags = 0;
    *message = '\0';
    int result = cache->options.register_region(region, cache->options.data);
    if (result >= 0)
        return 0;
    fail(0, "reltap_cache_get: cannot register %" PRIu64 " bytes at %p: %s", region->length,
         region->address, *message ? message : strerror(-result));
    return result;
}

/* What try_request returns when a merged region was refused. The fault may lie with the neighbours'
 * pages or rights, so the request deserves a try of its own before anything is evicted. */
enum { TOO_WIDE = 1 };

static int try_request(reltap_cache *cache, const struct request *request, bool merge,
                       const reltap_region **result)
{
    regions_lock(cache);
    struct survey found = survey(cache, request);
    if (found.hit) {
        cache->statistics.misses -= !merge; /* the first try counted this get as one */
        regions_unlock(cache);
        *result = &found.hit->visible;
        return 0;
    }
    struct region *region = admit(cache, request, &found, merge);
    cache->statistics.misses += merge;
    cache->statistics.registrations += region != NULL;
    uint64_t seen = cache->statistics.deregistrations;
    regions_unlock(cache);
    if (!region)
        return fail(ENOMEM, "reltap_cache_get: no memory for another region");

    bool exact = region->visible.length == length_of(request->span) &&
                 region->visible.access == request->access;
    unsigned retries = 0;
    int error;
    while (is_shortage(error = call_registrar(cache, &region->visible)) && exact &&
           retries < MAX_RETRIES && make_room(cache, retries, &seen))
        retries++;
    conclude(cache, region, error, retries);
    if (error == 0)
        *result = &region->visible;
    return error == 0 || exact ? error : TOO_WIDE;
}

int miss_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
             const reltap_region **found)
{
    struct request request;
    int result = read_request(cache, address, length, access, "reltap_cache_get", &request);
    if (result < 0)
        return result;

    /* A thread cancelled in the register function would leave its region unfinished for good. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct last_error before;
    last_error_save(&before);
    result = try_request(cache, &request, true, found);
    if (result == TOO_WIDE)
        result = try_request(cache, &request, false, found);
    if (result == 0)
        last_error_restore(&before);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}

int miss_lookup(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                const reltap_region **found)
{
    struct request request;
    int result = read_request(cache, address, length, access, "reltap_cache_lookup", &request);
    if (result < 0)
        return result;
    regions_lock(cache);
    struct region *region = survey(cache, &request).hit;
    regions_unlock(cache);
    if (!region)
        return fail_with(ENOENT,
                         "reltap_cache_lookup: no region covers the range with that access");
    *found = &region->visible;
    return 0;
}
