/* The order of eviction. A put only stamps its region, and the order catches up with the stamps
 * when it is asked for the oldest. All of it is under the cache's lock.
 *
 * It is a pairing heap by `rank`. A region's `previous` is its elder sibling, or else its parent. A
 * new region hangs below the one before it, so regions that are used once form a plain queue, and
 * adding or evicting one costs the same however many there are. */
#ifndef CACHE_LRU_H
#define CACHE_LRU_H

#include "cache/region.h"

/* All zeros is empty. */
struct lru {
    struct region *root, *newest;
};

void lru_add(struct lru *lru, struct region *region);
void lru_remove(struct lru *lru, struct region *region);

/* The region that was put longest ago, or NULL. Uses in the epoch `now` count as equal. */
struct region *lru_oldest(struct lru *lru, uint32_t now);

#endif
