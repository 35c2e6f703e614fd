/* Watching what UCX's registration caches pin. */
#ifndef UCX_RCACHE_H
#define UCX_RCACHE_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a cache with these parameters will ask for unmap events. */
bool rcache_wants_releases(void *parameters);

/* Puts our functions around the registrations of a cache that has just been made. Returns false if
 * it is not laid out as we know. */
bool rcache_follow(void *cache, void *parameters);

/* Defined by the plugin: a registration of these pages has been made, and whether it is watched. */
void after_pinning(uintptr_t start, uintptr_t end, bool watched);

#endif
