/* The `kernel` source: userfaultfd events for the watched ranges. Safe inside a release. */
#ifndef MONITOR_SOURCES_KERNEL_H
#define MONITOR_SOURCES_KERNEL_H

#include "base/sys.h"

/* Changes under the watch lock. */
INTERNAL bool kernel_takes_watches;

bool kernel_is_running(void);

/* Between suspend and resume, the kernel ignores the watches in a range. */
void kernel_suspend(uintptr_t start, uintptr_t end);
void kernel_resume(uintptr_t start, uintptr_t end);

/* Suspends the whole range, watched or not. */
void kernel_clear(uintptr_t start, uintptr_t end);

#endif
