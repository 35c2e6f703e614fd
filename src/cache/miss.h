/* What follows when the search without the lock has found nothing. Both calls search again under
 * the lock, since another thread may have been changing the index. */
#ifndef CACHE_MISS_H
#define CACHE_MISS_H

#include <reltap/cache.h>

/* The rest of reltap_cache_get: registers a new region, and keeps it if it may. */
int miss_get(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
             const reltap_region **found);

/* The rest of reltap_cache_lookup. */
int miss_lookup(reltap_cache *cache, const void *address, uint64_t length, uint32_t access,
                const reltap_region **found);

#endif
