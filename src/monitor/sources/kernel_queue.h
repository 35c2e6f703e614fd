/* The kernel source's two threads, and the queue between them.
 *
 * A thread that releases registered memory sleeps until its event is read. So the reader does
 * nothing else, and the delivery thread makes the callbacks: one of those may release registered
 * memory itself, or want a lock that the sleeper holds. */
#ifndef MONITOR_SOURCES_KERNEL_QUEUE_H
#define MONITOR_SOURCES_KERNEL_QUEUE_H

#include <stdbool.h>

/* Starts the threads on the open userfaultfd, with a gap as their first event if `after_gap`.
 * Returns 0 or a negative errno. */
int queue_start(bool after_gap);
void queue_stop(void);

/* Forgets the parent's threads, and what they had yet to deliver. */
void queue_after_fork(void);

/* Whether there are threads for queue_stop to end, even if they have lost their descriptor. */
bool queue_is_started(void);

/* Returns 0 once every release that the kernel has begun has been delivered, or a negative errno if
 * the descriptor no longer serves this process. */
long queue_sync(void);

/* The self-test. */
bool queue_hears_spare_page(void);

#endif
