/* A region, and the one word through which threads share it. */
#ifndef CACHE_REGION_H
#define CACHE_REGION_H

#include "cache/arena.h"

#include <reltap/cache.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The bytes from `start` up to `end`. */
struct span {
    uintptr_t start, end;
};

/* When a region was put. The cache's epoch orders uses by different threads as finely as can be
 * had without writing a shared line; a thread's own tick orders its uses exactly. */
struct stamp {
    uint64_t epoch, tick;
};

/* `state` holds two flags, a count of hits and a count of holds.
 *
 * Without the cache's lock only the counts change. A hold is added only while LISTED is set
 * (acquire), so a region that is neither LISTED nor held belongs to whoever has the lock. Whoever
 * drops the last hold (release) and finds NOTIFY set goes on to ledger_review.
 *
 * A region's memory is never anything but a region. A reader may thus reach one that has been
 * reused since it looked: it adds its hold first, and only then reads `visible`, which is written
 * before LISTED is set and not again until the last hold has gone. A spare region's state is 0. */
#define STATE_LISTED UINT64_C(1) /* registered, and may be hit */
#define STATE_NOTIFY UINT64_C(2) /* not in the LRU order: the last put has work to do */
#define STATE_HIT UINT64_C(4)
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

struct region {
    _Alignas(CACHE_LINE) reltap_region visible;
    _Atomic uint64_t state;
    _Atomic uint64_t used_epoch, used_tick; /* relaxed: a torn pair only blurs the order */
    reltap_cache *cache;

    /* The rest is under the cache's lock. */
    struct region *next; /* among the spare or the doomed */
    struct stamp rank;   /* the stamp as the LRU order last saw it */
    uint32_t place;      /* in the LRU order, or 0 */
    struct span watch;   /* empty, or its own while indexed; an old one only during a fork */
    bool registered;
    bool indexed;
    bool inherited; /* registered by the parent of this process */
};

static inline struct span region_span(const struct region *region)
{
    uintptr_t start = (uintptr_t)region->visible.address;
    return (struct span){start, start + region->visible.length};
}

/* Adds a hold and counts a hit, if the region may be hit. */
static inline bool region_hold(struct region *region)
{
    uint64_t state = atomic_load_explicit(&region->state, memory_order_relaxed);
    while ((state & (STATE_LISTED | STATE_FULL)) == STATE_LISTED)
        if (atomic_compare_exchange_weak_explicit(&region->state, &state,
                                                  state + STATE_HOLD + STATE_HIT,
                                                  memory_order_acquire, memory_order_relaxed))
            return true;
    return false;
}

static inline bool region_covers(const struct region *region, uintptr_t start, uint64_t length,
                                 uint32_t access)
{
    uint64_t offset = start - (uintptr_t)region->visible.address;
    return offset < region->visible.length && length - 1 < region->visible.length - offset &&
           !(access & ~region->visible.access);
}

#endif
