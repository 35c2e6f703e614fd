/* The memory monitor that libfabric imports.
 *
 * libfabric's `notify` takes a lock that it also holds around malloc, so it is never called where
 * a release is heard. The release is noted, `valid` refuses hits on it, and a thread of ours calls
 * `notify`. */
#ifndef LIBFABRIC_MONITOR_H
#define LIBFABRIC_MONITOR_H

#include "import/known.h"

#include <rdma/fabric.h>
#include <reltap/plugin.h>
#include <stdbool.h>

#define MONITOR_WAITING "no fabric is open"

/* Call it before the others. Returns 0 or a negative errno. */
int monitor_set_up(const reltap_host *host);

/* Returns false if the monitor is not imported. Bound by a RELEASE callback's rules. */
bool monitor_release(uintptr_t start, uintptr_t end, uint32_t flags);

/* libfabric is about to pin these pages through verbs, on this thread. */
void monitor_before_pinning(const void *address, size_t length);

/* A fabric has been opened for a provider. */
void monitor_note_provider(enum standing standing);
bool monitor_has_provider(enum standing standing);

/* Imports the monitor into libfabric's "mr_cache" object, or returns libfabric's error.
 * This and the next three are called under LOCK_IMPORT. */
int monitor_import(struct fid *cache);

/* Allows our thread to run for the imported monitor, or empties the cache and ends the thread.
 * Without it nothing is cached. */
void monitor_deliver(bool wanted);

/* Closes the import, unless a cache is using it. */
bool monitor_withdraw(void);

/* Makes the monitor's state the plugin's. */
void monitor_show(void);

#endif
