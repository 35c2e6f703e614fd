/* A cache's regions and limits: the bookkeeping that is done under its lock.
 *
 * A region is watched and put in the index in one stay under the lock, before it is registered. Any
 * release that is heard from the start of that watch on is drained later, and so finds it. */
#ifndef CACHE_REGIONS_H
#define CACHE_REGIONS_H

#include "cache/state.h"

/* Takes the lock, and forgets the regions whose release is pending. In a child it first disowns all
 * that is the parent's. */
void regions_lock(reltap_cache *cache);

/* Drops the lock, and then deregisters the regions that were retired under it. */
void regions_unlock(reltap_cache *cache);

/* Both of those, for the pending releases alone. */
void regions_settle(reltap_cache *cache);

/* Deregisters every region of this process, held or not, and frees them all. It needs no lock. */
void regions_free(reltap_cache *cache);

/* The rest need the lock. */

/* A region that is held once, counted against the limits and not yet registered, or NULL. */
struct region *regions_new(reltap_cache *cache, struct span span, uintptr_t tag, uint32_t access);

/* Puts a new region in the index, which takes over its watch and its check. Fails if memory has
 * run out. */
bool regions_keep(reltap_cache *cache, struct region *region, reltap_check *check);

/* Takes a region out of the index. It is retired as soon as nobody holds it. */
void regions_forget(reltap_cache *cache, struct region *region);

/* Gives up a new region that was not registered. */
void regions_abandon(reltap_cache *cache, struct region *region);

/* Does what a last put leaves to do, if that is still to be done. It is harmless on any region. */
void regions_review(reltap_cache *cache, struct region *region);

/* Forgets the regions that overlap a range. It is a reltap_backlog_fn. */
void regions_invalidate(void *address, uint64_t length, void *cache);

/* Evicts the least recently used of the regions that nobody holds, if there is one. */
bool regions_evict(reltap_cache *cache);

/* Evicts until the limits are met or all that is left is held. */
void regions_trim(reltap_cache *cache);

uint64_t regions_count_hits(const reltap_cache *cache);

#endif
