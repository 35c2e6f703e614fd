/* The hooks on munmap and madvise, the two calls that are frequent.
 *
 * libc's functions do nothing but make the system call. So where one is next and is as we left it,
 * the hook makes the call itself, and the site need not save every register. */
#ifndef MONITOR_SOURCES_DIRECT_H
#define MONITOR_SOURCES_DIRECT_H

#include <reltap/hooks.h>
#include <stdbool.h>

int direct_munmap(uintptr_t start, size_t length, const reltap_link *link, void *caller);
int direct_madvise(long start, long length, long advice, const reltap_link *link, void *caller);

/* Allows what the subscriptions and sources as they now stand permit. Needs patcher_run. */
void direct_allow(bool allowed);

#endif
