/* The process's file and shared mappings, by address and by file. Safe inside a release.
 *
 * While every mmap is heard, a table answers, at a cost that does not grow with the mappings. It is
 * read from /proc once, and again after a gap. At other times the kernel is asked.
 *
 * A call is entered after it has been made and before it returns. So a mapping whose address the
 * program knows is never missing, though one that has gone may stay until its address is mapped
 * again.
 *
 * The table has a lock, which a call on ordinary private memory does not take. Its holder has all
 * signals blocked, waits for nothing and runs no callback, so any context may take it. */
#ifndef MONITOR_SOURCES_MAPPINGS_H
#define MONITOR_SOURCES_MAPPINGS_H

#include "base/span.h"
#include "base/sys.h"
#include "monitor/sources/backing.h"

struct backed_range {
    struct span span;
    struct backing backing;
};

/* Returns the next address that matters, or MAPS_END. */
typedef uintptr_t backed_range_fn(const struct backed_range *range, void *argument);

/* Calls `visit`, in order, for the mappings that overlap a span. False if they cannot be learned.
 */
bool mappings_walk(struct span span, backed_range_fn *visit, void *argument);

/* The same for the mappings of the files with this inode number that end above `from`. */
bool mappings_walk_file(uint64_t inode, uintptr_t from, backed_range_fn *visit, void *argument);

/* Says whether every mmap is heard from now on, and if so brings the table up to date. */
void mappings_set_heard(bool heard);

/* Has the table read again, since a call may have gone unheard. */
void mappings_doubt(void);

/* What mappings_before keeps for mappings_after. */
struct mappings_note {
    uint64_t serial; /* of the newest entry */

    /* Only for a call that remaps. */
    enum { SOURCE_UNKNOWN, SOURCE_ORDINARY, SOURCE_BACKED } source;
    struct backing backing; /* of the first page that the call remaps */
};

/* The two parts of mappings_before: a number that rises with each entry, and noting the source. */
INTERNAL uint64_t table_serial;
void mappings_before_remap(struct mappings_note *note, long number, const long *arguments);

/* Every system call that is heard passes these. `result` is as the kernel gives it, and `length` is
 * what an mmap, mremap or shmat maps, or 0 if that is not known. A call that a jump has left may or
 * may not have been made, and passes mappings_abandoned in place of the second. */
static inline void mappings_before(struct mappings_note *note, long number, const long *arguments)
{
    note->serial = LOAD(table_serial, SEQ_CST);
    if (number == SYS_mremap || number == SYS_remap_file_pages)
        mappings_before_remap(note, number, arguments);
}

void mappings_after(const struct mappings_note *note, long number, const long *arguments,
                    long result, uint64_t length);
void mappings_abandoned(long number, const long *arguments);

/* Makes an mmap or munmap of ours, which no hook sees, and enters it. */
long mappings_own_call(long number, const long arguments[6]);

#endif
