/* A region, and the one word through which threads share it. */
#ifndef CACHE_REGION_H
#define CACHE_REGION_H

#include "base/pool.h"
#include "base/span.h"
#include "base/sys.h"
#include "cache/last_error.h"

#include <reltap/cache.h>
#include <stdatomic.h>

/* A stamp says when a region was put. Its upper half is the cache's epoch, which orders uses by
 * different threads as finely as can be had without writing a shared line. Its lower half is the
 * thread's own tick, which orders that thread's uses exactly. Both wrap, which at worst blurs the
 * order of eviction. */
static inline uint64_t stamp_of(uint32_t epoch, uint32_t tick)
{
    return (uint64_t)epoch << 32 | tick;
}

/* `state` holds five flags, a count of hits and a count of holds. A spare region's state is 0.
 *
 * Without the cache's lock the counts change, and REGISTERING turns into LISTED (release). A hold
 * is added only while LISTED is set (acquire), so a region that is neither LISTED nor held belongs
 * to whoever has the lock. Whoever drops the last hold (release) and finds NOTIFY set goes on to
 * regions_review.
 *
 * A region's memory is never anything but a region. A reader may thus reach one that has been
 * reused since it looked: it believes `visible` only after it has added its hold, for that is
 * written before LISTED is set and not again until the last hold has gone. */
#define STATE_LISTED UINT64_C(1)      /* in the index and registered, so it may be hit */
#define STATE_REGISTERING UINT64_C(2) /* in the index, and its first holder is registering it */
#define STATE_NOTIFY UINT64_C(4)      /* not in the LRU order: the last put has work to do */
#define STATE_INHERITED UINT64_C(8)   /* made before a fork, by the parent of this process */
#define STATE_CHECKED UINT64_C(16)    /* it has a `check`, which each hit must pass */
#define STATE_HIT UINT64_C(32)
#define STATE_INDEXED (STATE_LISTED | STATE_REGISTERING) /* either, and so it is watched */
#define STATE_HOLD (UINT64_C(1) << 41)
/* The top bit of each count. A get misses on such a region and replaces it, so none overflows. */
#define STATE_FULL (STATE_HOLD / 2 | UINT64_C(1) << 63)

static inline uint64_t hits_in(uint64_t state)
{
    return state % STATE_HOLD / STATE_HIT;
}

static inline uint64_t holds_in(uint64_t state)
{
    return state / STATE_HOLD;
}

/* Each has a CACHE_LINE to itself, so hits on two regions never meet. A hit and its user touch only
 * the first 64 bytes, which end with the key. */
struct region {
    _Alignas(CACHE_LINE) _Atomic uint64_t state;
    uint64_t used; /* a stamp; relaxed */
    reltap_cache *cache;
    reltap_region visible; /* its address has the tag that the get's had */
    reltap_check *check;   /* written as `visible` is */

    /* The rest is under the cache's lock. */
    uint64_t rank;                   /* `used`, as the LRU order last saw it */
    struct region *child, *previous; /* in the LRU order */
    struct region *next;             /* in the LRU order, or among the spare or the retired */
};
_Static_assert(sizeof(struct region) == CACHE_LINE, "or each region takes twice the memory");

static inline uintptr_t tag_of(const void *address)
{
    return (uintptr_t)address ^ untagged((uintptr_t)address);
}

static inline struct span region_span(const struct region *region)
{
    uintptr_t start = untagged((uintptr_t)LOAD(region->visible.address, RELAXED));
    return (struct span){start, start + LOAD(region->visible.length, RELAXED)};
}

/* Adds a hold and counts a hit, if the region may be hit and has none of the flags `unless`. */
static inline bool region_hold(struct region *region, uint64_t unless)
{
    uint64_t state = atomic_load_explicit(&region->state, memory_order_relaxed);
    while ((state & (STATE_LISTED | STATE_FULL | unless)) == STATE_LISTED)
        if (atomic_compare_exchange_weak_explicit(&region->state, &state,
                                                  state + STATE_HOLD + STATE_HIT,
                                                  memory_order_acquire, memory_order_relaxed))
            return true;
    return false;
}

/* Whether a region that is held, or listed under the lock, still has the range's shared pages. */
static inline bool region_passes_check(const struct region *region, const void *address,
                                       uint64_t length)
{
    if (likely(!region->check))
        return true;
    struct last_error before;
    last_error_save(&before);
    bool passes = reltap_check_pages(region->check, address, length) == 0;
    last_error_restore(&before);
    return passes;
}

/* Whether a region serves a get. It never serves one of length 0, or with another tag. */
static inline bool region_covers(const struct region *region, const void *address, uint64_t length,
                                 uint32_t access)
{
    uint64_t offset = (uintptr_t)address - (uintptr_t)LOAD(region->visible.address, RELAXED);
    uint64_t own_length = LOAD(region->visible.length, RELAXED);
    return offset < own_length && length - 1 < own_length - offset &&
           !(access & ~LOAD(region->visible.access, RELAXED));
}

#endif
