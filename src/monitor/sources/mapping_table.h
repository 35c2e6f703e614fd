/* The table behind mappings.h: entries that never overlap, in a tree by address and one by file.
 *
 * `version` is a sequence count that is odd while the lock is held, so a reader with no lock can
 * learn that a span has no entry. For anything more it takes the lock. */
#ifndef MONITOR_SOURCES_MAPPING_TABLE_H
#define MONITOR_SOURCES_MAPPING_TABLE_H

#include "monitor/events/pending.h"
#include "monitor/sources/mappings.h"

/* Whether every mmap is heard, so that calls are to be entered. */
bool table_is_wanted(void);

/* Here and below `inode` may be ANY_FILE. Whether the table is in use, and shows with no lock that
 * a span has no mapping of the file. */
bool table_surely_lacks(uint64_t inode, struct span span);

/* Does table_erase, and takes the lock for it only if the span may have an entry. */
void table_forget(struct span span, uint64_t serial);

/* Takes the lock, and reads the table from /proc if it is in doubt. Returns false, with no lock
 * held, if the table is not in use. */
bool table_lock(void);
void table_unlock(void);

/* ---- Under the lock ---- */

/* Finds the lowest mapping of the file that overlaps a span. */
bool table_find(uint64_t inode, struct span span, struct backed_range *found);

/* Takes a span out of the entries that were made by the time of `serial`. */
void table_erase(struct span span, uint64_t serial);

/* Nothing may overlap it. */
void table_add(const struct backed_range *range);

#endif
