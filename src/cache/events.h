/* What a cache hears, and whether that is enough to keep anything. */
#ifndef CACHE_EVENTS_H
#define CACHE_EVENTS_H

#include "cache/state.h"

/* `on_end` is called with the cache when the subscription has ended. */
int events_subscribe(reltap_cache *cache, void (*on_end)(void *cache));

/* Has the next events_ask_coverage ask. Callback-safe. */
void events_doubt_coverage(reltap_cache *cache);

/* Asks for coverage if it is in doubt, and logs a change. The cache's lock must not be held. */
void events_ask_coverage(reltap_cache *cache);

/* Returns once every release made before the call is in the backlog. */
int events_sync(reltap_cache *cache);

#endif
