/* The order of eviction. A put only stamps its region, and this heap catches up with the stamps
 * when it is asked for the oldest. All of it is under the cache's lock. */
#ifndef CACHE_LRU_H
#define CACHE_LRU_H

#include "cache/region.h"

struct lru {
    struct region **heap; /* from 1 */
    size_t count;
    _Atomic size_t capacity; /* stored after `heap`, so that it is true in a forked child */
};

/* Makes room for `regions` in all. */
bool lru_reserve(struct lru *lru, struct arena *arena, size_t regions);

/* Each does nothing if the region is in, or out, already. */
void lru_add(struct lru *lru, struct region *region);
void lru_remove(struct lru *lru, struct region *region);

/* The region that was put longest ago, or NULL. Uses in the epoch `now` count as equal. */
struct region *lru_oldest(struct lru *lru, uint64_t now);

#endif
