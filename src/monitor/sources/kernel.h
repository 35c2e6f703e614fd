/* The `kernel` source: userfaultfd events for the watched ranges. */
#ifndef MONITOR_SOURCES_KERNEL_H
#define MONITOR_SOURCES_KERNEL_H

#include "base/ranges.h"

/* These need the patcher's lock, and may be repeated. kernel_start returns why it could not. */
const char *kernel_start(void);
void kernel_stop(void);
void kernel_after_fork(void);

/* Why it last failed to start or stopped by itself, or NULL. */
const char *kernel_problem(void);

/* A registered page for the self-test to release, or NULL. */
void *kernel_spare_page(void);

/* Discards that page, and returns once the event has been read. */
void kernel_discard(void *page);

/* These need the watch lock. A watch's `value` is set while it is registered. kernel_watch is
 * false if the source runs and cannot take the range. kernel_unwatch is for one just removed. */
bool kernel_watch(struct range *watch);
void kernel_unwatch(uintptr_t start, uintptr_t end);

/* These are safe inside a release. Between suspend and resume the kernel ignores a range. */
bool kernel_is_running(void);
void kernel_suspend(uintptr_t start, uintptr_t end);
void kernel_resume(uintptr_t start, uintptr_t end);

/* Suspends the whole range, watched or not. */
void kernel_clear(uintptr_t start, uintptr_t end);

/* Returns once every release that the kernel has begun has been delivered. */
void kernel_sync(void);

#endif
