/* The watches that libfabric's cached entries rest on.
 *
 * Before 2.1 libfabric never says that an entry has gone, so watches are not counted by entry.
 * They are disjoint runs of pages, shared by the entries that touch them, and each lasts until
 * part of it is released. There can so be no more of them than pages that were registered. */
#ifndef LIBFABRIC_WATCHES_H
#define LIBFABRIC_WATCHES_H

#include <stdbool.h>
#include <stdint.h>

/* Call it before each pin. Returns whether every page of the range is now watched. */
bool watches_cover(uintptr_t start, uintptr_t end);

/* Whether another process has cut pages of the range out of shared memory. */
bool watches_were_cut(uintptr_t start, uintptr_t end);

/* Ends each watch that overlaps the range, after `evict` has removed the entries that touch it. */
void watches_end(uintptr_t start, uintptr_t end, void (*evict)(uintptr_t start, uintptr_t end));

#endif
