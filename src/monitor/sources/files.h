/* The pages that go when this process cuts or punches a file that it has mapped. Safe inside a
 * release. */
#ifndef MONITOR_SOURCES_FILES_H
#define MONITOR_SOURCES_FILES_H

#include "monitor/sources/calls.h"

/* Whether a system call can do so, though call_is_memory says no. Those are cancellation points,
 * so libc's own code for them is left alone. */
bool files_call_may_cut(long number);

/* call_before for any call that can. */
void files_before(const struct call *call);

/* A file is about to be opened with these flags. */
void files_opening(const struct call *call, int folder, const char *path, int flags);

/* MADV_REMOVE is about to punch the files behind a range: announces their other mappings. */
void files_removing(const struct call *call, uintptr_t start, uintptr_t end);

#endif
