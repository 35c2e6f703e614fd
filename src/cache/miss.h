/* Registering a new region, and deciding whether it may be kept. */
#ifndef CACHE_MISS_H
#define CACHE_MISS_H

#include "cache/ledger.h"

/* reltap_cache_get after a miss. It registers, unless another thread has just done so. */
int miss_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
             const reltap_region **region);

#endif
