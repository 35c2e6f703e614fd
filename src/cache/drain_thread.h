/* The thread that RELTAP_CACHE_DRAIN_THREAD asks for. */
#ifndef CACHE_DRAIN_THREAD_H
#define CACHE_DRAIN_THREAD_H

#include "cache/state.h"

/* Call it once the cache has subscribed. The thread ends with `drain_thread.subscription`, which is
 * the newer, so that a closing session stops the thread while the cache can still unwatch. After a
 * failure that subscription may remain. */
int drain_thread_start(reltap_cache *cache);

#endif
