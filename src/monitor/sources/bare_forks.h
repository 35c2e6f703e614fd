/* Telling the parent of a fork that runs no handler, after which copy-on-write can move its pages.
 * The caller may be a signal handler, where no FORK callback may run, so it is told as a release.
 */
#ifndef MONITOR_SOURCES_BARE_FORKS_H
#define MONITOR_SOURCES_BARE_FORKS_H

#include <reltap/hooks.h>
#include <stdbool.h>

/* The gates of _Fork and clone, and the part of syscall's that concerns them. */
bool on_bare_fork(long arguments[7], const reltap_link *link, void *caller);
bool on_clone(long arguments[7], const reltap_link *link, void *caller);
bool syscall_forks(long number, const long *arguments);

/* The first foreign thread is a loss of coverage, after which the kernel source is needed. */
void tell_of_foreign_threads(void);

#endif
