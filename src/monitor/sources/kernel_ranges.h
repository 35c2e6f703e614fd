/* Keeping the watched ranges registered with the kernel source's userfaultfd. They are registered
 * for write protection and never protected, so no page fault comes to us.
 *
 * The whole of a watch's mapping is registered. Registering a part would split the mapping, which
 * breaks up its huge pages for good and makes an inline mremap of it fail. */
#ifndef MONITOR_SOURCES_KERNEL_RANGES_H
#define MONITOR_SOURCES_KERNEL_RANGES_H

#include "base/ranges.h"
#include "monitor/sources/userfault.h"

/* Changes under the watch lock. */
INTERNAL bool kernel_takes_watches;

/* Registers or unregisters every watch, and does the same for later ones. Takes the watch lock. */
void kernel_accept(bool accept);

/* Forgets what the parent had registered. */
void kernel_ranges_after_fork(void);

/* The `watch` and `unwatch` of struct source. */
bool kernel_watch(struct range *watch);
void kernel_unwatch(const struct range *watch);

/* The kernel tells of a madvise before it drops the pages, and never says that it has. A pin made
 * in between would stay stale, so the range takes no new watch until it has been unmapped. Both
 * take the watch lock, and come before the event's delivery. */
void kernel_heard_madvise(struct span span);
void kernel_heard_unmap(struct span span);

/* ---- Safe inside a release ---- */

static inline bool kernel_is_running(void)
{
    return unlikely(LOAD(kernel_takes_watches, ACQUIRE)) && userfault_file() >= 0;
}

/* Makes the kernel ignore a range, whose release is being reported otherwise, or heed it again.
 * `unmaps` says that the range loses its mapping, and not only its contents. */
void kernel_suspend(struct span span, bool unmaps);
void kernel_resume(struct span span);

/* Takes the kernel source off a whole range, watched or not. Ignores an empty one. */
void kernel_unregister(struct span span);

#endif
