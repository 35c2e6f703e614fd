/* Keeping the watched ranges registered with the kernel source's userfaultfd. They are registered
 * for write protection and never protected, so no page fault comes to us. */
#ifndef MONITOR_SOURCES_KERNEL_RANGES_H
#define MONITOR_SOURCES_KERNEL_RANGES_H

#include "base/ranges.h"

/* Changes under the watch lock. */
INTERNAL bool kernel_takes_watches;

/* Registers or unregisters every watch, and does the same for later ones. Takes the watch lock. */
void kernel_accept(bool accept);

/* The `watch` and `unwatch` of struct source. */
bool kernel_watch(struct range *watch);
void kernel_unwatch(const struct range *watch);

/* ---- Safe inside a release ---- */

bool kernel_is_running(void);

/* Makes the kernel ignore the watches in a range, or heed them again. */
void kernel_switch(uintptr_t start, uintptr_t end, bool on);

/* Takes the kernel source off a whole range, watched or not. Ignores an empty one. */
void kernel_unregister(uintptr_t start, uintptr_t end);

#endif
