/* Whether the cache hears enough releases to keep anything.
 *
 * Each reason to ask again adds to the cache's `doubts`, under its lock. An answer counts only for
 * the doubts that were known before it was asked for, which `answered` records. */
#ifndef CACHE_TRUST_H
#define CACHE_TRUST_H

#include "cache/ledger.h"

/* Under the lock. */
static inline bool trust_holds(const reltap_cache *cache)
{
    return cache->statistics.caching && cache->answered == cache->doubts;
}

/* Asks for coverage if it is in doubt. The lock must not be held. */
void trust_renew(reltap_cache *cache);

#endif
