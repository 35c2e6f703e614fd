#include "cache/miss.h"

#include "base/error.h"
#include "base/thread.h"
#include "cache/trust.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

/* Other threads can take the room that eviction makes, and their deregistrations can wait for a
 * lock that our caller holds. Neither may keep a get from returning. */
enum { MAX_RETRIES = 200, RETRY_PAUSE_NS = 1000000 };

struct request {
    struct span span;
    uint32_t access;
};

static uint64_t length_of(struct span span)
{
    return span.end - span.start;
}

static struct region *hit_after_all(reltap_cache *cache, struct request request)
{
    struct span span = request.span;
    struct region *region = index_find(&cache->index, span.start);
    if (!region || !region_covers(region, span.start, length_of(span), request.access))
        return NULL;
    return region_hold(region) ? region : NULL;
}

/* Widens a request over the regions that it overlaps. Fails if one is still being registered:
 * threads that replaced each other's unfinished regions might never cache anything. */
static bool widen(const reltap_cache *cache, struct request *request)
{
    struct span rest = request->span;
    for (const struct region *region; (region = index_next(&cache->index, &rest));) {
        if (!region->registered)
            return false;
        struct span span = region_span(region);
        request->span.start = span.start < request->span.start ? span.start : request->span.start;
        request->span.end = span.end > request->span.end ? span.end : request->span.end;
        request->access |= region->visible.access;
    }
    return true;
}

/* Makes an unregistered region for the request, in the index if it may be kept. */
static struct region *admit(struct visit *visit, struct request request, bool merge)
{
    reltap_cache *cache = visit->cache;
    struct request wide = request;
    if (trust_holds(cache) && widen(cache, &wide)) {
        if (!merge || length_of(wide.span) > cache->options.max_bytes)
            wide = request;
        struct region *region = ledger_new_region(visit, wide.span, wide.access);
        if (!region || ledger_index(visit, region))
            return region;
        ledger_abandon(visit, region);
    }
    return ledger_new_region(visit, request.span, request.access);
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
    struct visit visit = ledger_enter(cache);
    uint64_t batch = retries < 63 ? UINT64_C(1) << retries : UINT64_MAX;
    while (batch-- && ledger_evict(&visit))
        continue;
    bool freed = visit.doomed || cache->statistics.deregistrations != *seen;
    bool freeing = cache->dying != 0;
    *seen = cache->statistics.deregistrations;
    ledger_leave(&visit);
    if (!freed && freeing)
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE_NS}, NULL);
    return freed || freeing;
}

/* Lists a region that was registered, unless a release has overtaken it, and drops any other. */
static void conclude(reltap_cache *cache, struct region *region, int result, unsigned retries)
{
    struct visit visit = ledger_enter(cache);
    cache->statistics.failures += retries + (result < 0);
    if (result < 0) {
        ledger_abandon(&visit, region);
    } else {
        region->registered = true;
        cache->statistics.registrations++;
        if (region->indexed)
            region->state |= STATE_LISTED;
        else
            cache->statistics.uncached++;
    }
    ledger_leave(&visit);
}

static int call_registrar(const reltap_cache *cache, reltap_region *region)
{
    region->handle = NULL;
    region->key = 0;
    fail_with(0, "");
    int result = cache->options.register_region(region, cache->options.data);
    if (result >= 0)
        return 0;
    fail(0, "reltap_cache_get: cannot register %" PRIu64 " bytes at %p: %s", region->length,
         region->address, *reltap_error() ? reltap_error() : strerror(-result));
    return result;
}

static int register_region(reltap_cache *cache, struct region *region, bool retry, uint64_t seen)
{
    unsigned retries = 0;
    int result;
    while (is_shortage(result = call_registrar(cache, &region->visible)) && retry &&
           retries < MAX_RETRIES && make_room(cache, retries, &seen))
        retries++;
    conclude(cache, region, result, retries);
    return result;
}

/* What try_request returns when a merged region was refused. The fault may lie with the neighbours'
 * pages or rights, so the request deserves a try of its own before anything is evicted. */
enum { TOO_WIDE = 1 };

static int try_request(reltap_cache *cache, struct request request, bool merge,
                       const reltap_region **found)
{
    struct visit visit = ledger_enter(cache);
    struct region *region = merge ? hit_after_all(cache, request) : NULL;
    if (region) {
        ledger_leave(&visit);
        *found = &region->visible;
        return 0;
    }
    cache->statistics.misses += merge;
    region = admit(&visit, request, merge);
    ledger_trim(&visit);
    uint64_t seen = cache->statistics.deregistrations;
    ledger_leave(&visit);
    if (!region)
        return fail(ENOMEM, "reltap_cache_get: no memory for another region");

    bool exact = region->visible.length == length_of(request.span) &&
                 region->visible.access == request.access;
    int result = register_region(cache, region, exact, seen);
    if (result == 0)
        *found = &region->visible;
    return result == 0 || exact ? result : TOO_WIDE;
}

int miss_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
             const reltap_region **region)
{
    uintptr_t start = (uintptr_t)address, end;
    if (!length)
        return fail(EINVAL, "reltap_cache_get: the length is 0");
    if (__builtin_add_overflow(start, length, &end) || __builtin_add_overflow(end, page_mask, &end))
        return fail(EINVAL, "reltap_cache_get: %" PRIu64 " bytes at %p pass the end of memory",
                    length, address);
    struct request request = {{page_down(start), page_down(end)}, access};

    /* A thread cancelled in the register function would leave its region unfinished for good. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    /* A get that succeeds in the end leaves the thread's last error message as it was. */
    char message[sizeof this_thread->error];
    memccpy(message, reltap_error(), '\0', sizeof message);
    trust_renew(cache);
    int result = try_request(cache, request, true, region);
    if (result == TOO_WIDE)
        result = try_request(cache, request, false, region);
    if (result == 0)
        fail_with(0, message);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}
