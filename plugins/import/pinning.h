/* Noticing a release that comes while a thread is pinning pages.
 *
 * libfabric and Open MPI pin first and enter the pages in their caches afterwards. A release in
 * between finds no entry to evict, so the entry would be stale from the start. */
#ifndef IMPORT_PINNING_H
#define IMPORT_PINNING_H

#include <stdbool.h>
#include <stdint.h>

/* The calling thread is about to pin these pages. */
void pinning_begin(uintptr_t start, uintptr_t end);

/* Whether this thread is pinning all of the range. */
bool pinning_covers(uintptr_t start, uintptr_t end);

/* Call it before the library is told of a release. Bound by a RELEASE callback's rules. */
void pinning_spoil(uintptr_t start, uintptr_t end);

/* Call it once the entry is in the cache. Returns whether this thread's pages may have been
 * released since its pinning_begin, and false if it has made none since the last call. */
bool pinning_end_is_spoiled(void);

#endif
