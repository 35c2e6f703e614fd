/* The memory monitor that libfabric imports.
 *
 * libfabric's `notify` takes a lock that it also holds around malloc, so it is never called where
 * a release is heard. The release is noted, `valid` refuses hits on it, and a thread of ours calls
 * `notify`. */
#ifndef LIBFABRIC_MONITOR_H
#define LIBFABRIC_MONITOR_H

#include <rdma/fabric.h>
#include <stdbool.h>

#define MONITOR_WAITING "no fabric is open"

/* Bound by a RELEASE callback's rules. */
void monitor_release(uintptr_t start, uintptr_t end);

/* Imports the monitor into libfabric's "mr_cache" object, or returns libfabric's error.
 * `on_idle` is called on our thread, with no lock held, after the last cache has closed.
 * This and the next two are called under LOCK_IMPORT. */
int monitor_import(struct fid *cache, void (*on_idle)(void));

/* Closes the import, unless a cache is using it. */
bool monitor_withdraw(void);

/* Makes the monitor's state the plugin's. */
void monitor_show(void);

#endif
