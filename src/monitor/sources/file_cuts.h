/* The pages that go when this process cuts or punches a file that it has mapped. Safe inside a
 * release. */
#ifndef MONITOR_SOURCES_FILE_CUTS_H
#define MONITOR_SOURCES_FILE_CUTS_H

#include "monitor/sources/calls.h"

/* Whether opening with these flags empties a file. */
bool flags_truncate(int flags);

/* Announces what a call is about to cut from mappings, if anything. For madvise, that is what
 * MADV_REMOVE takes from mappings other than the range that it is given. */
void file_cuts_before(struct call *call);

/* Looks for the mappings again, on behalf of those who hear again. */
void file_cuts_after(struct call *call);

/* Whether a span may hold a mapping of the file that a pending release cuts. */
bool file_cut_reaches(const struct pending *cut);

#endif
