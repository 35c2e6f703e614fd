/* Where the allocator's own releases cannot be seen, a freed block counts as released. */
#ifndef MONITOR_ALLOC_FREED_H
#define MONITOR_ALLOC_FREED_H

#include <stdbool.h>

/* Needs patcher_run, and takes effect at the next patcher_commit. */
int freed_set(bool wanted);

#endif
