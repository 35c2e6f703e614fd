/* What glibc's loader knows of its objects. From 2.36 on it has calls that tell; before that its
 * private records are read, at offsets that are found by looking. Needs patcher_locked. */
#ifndef PATCHER_OBJECTS_LOADER_H
#define PATCHER_OBJECTS_LOADER_H

#include "patcher/objects/image.h"

enum { MAX_NAMESPACES = 16 };

/* How far into a link map its private fields are looked for. */
enum { LINK_MAP_BYTES = 1280 };

/* The first link map of each namespace in turn, or NULL if that one is empty. */
struct link_map *loader_namespace(size_t index);

/* False if there may be namespaces that loader_namespace cannot find. */
bool loader_shows_namespaces(void);

/* The loader unmaps an object before it takes it off its list, and a fork may come between the two.
 * False if that cannot have happened. */
bool loader_may_list_unmapped(void);

/* Finds an object's program headers. False for one that is listed but unmapped, and for the proxy
 * by which other namespaces list the loader. */
bool loader_segments(struct link_map *map, struct segments *segments);

/* No other thread is loading, but this one may be: an IFUNC resolver or a malloc that dlopen calls
 * can lead here. And in a forked child, a thread that was left behind may have been. */
bool loader_has_relocated(const struct link_map *map);

/* The rest need no lock. */

/* Has one object count as relocated. The loader never says so of an object that cannot be unloaded
 * and whose first dlopen ran out of memory at the very end. NULL changes nothing. */
void loader_vouch_for(const struct link_map *map);

/* Whether a fork has left the loader in the middle of a change, so that dlopen would abort. */
bool loader_is_stuck(void);

/* Keeps the object that holds an address loaded for good. */
void loader_keep_loaded(const void *address);

#endif
