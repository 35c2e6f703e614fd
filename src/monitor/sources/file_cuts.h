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

/* The mappings stay where they are, so no flight is needed: this looks for them again, on behalf of
 * those who may have pinned since file_cuts_before. */
void file_cuts_after(const struct call *call);

#endif
