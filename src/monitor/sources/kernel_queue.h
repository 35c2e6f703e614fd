/* The kernel source's two threads, and the queue between them.
 *
 * A thread that releases registered memory sleeps until its event is read. So the reader does
 * nothing else, and the courier makes the callbacks: one of those may release registered memory
 * itself, or want a lock that the sleeper holds. */
#ifndef MONITOR_SOURCES_KERNEL_QUEUE_H
#define MONITOR_SOURCES_KERNEL_QUEUE_H

#include <stdbool.h>

/* These need the patcher's lock. queue_start takes over a userfaultfd, unless it returns an errno.
 * Only the self-test hears the events of the registered page `spare`. */
int queue_start(int file, void *spare);
void queue_stop(void);

/* Closes the parent's descriptor. Returns false if it had events that were yet to be delivered. */
bool queue_after_fork(void);

/* Whether there are threads for queue_stop to end, even if they have lost their descriptor. */
bool queue_is_started(void);

/* The descriptor, or -1 if there is none or it has been found closed. Safe inside a release. */
int queue_file(void);

/* Whether that number still is our userfaultfd: the program may close it and open another file. */
bool queue_file_is_ours(void);

/* Returns once every event that has been read has been delivered. */
void queue_drain(void);

#endif
