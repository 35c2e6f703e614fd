/* One face for every memory-release monitor, so that they can be measured and tested alike.
 * An adapter is a shared object that exports these four functions and nothing else. */
#ifndef BENCH_ADAPTER_H
#define BENCH_ADAPTER_H

#include <stddef.h>

/* May run on any thread and inside malloc. */
typedef void (*release_fn)(void *address, size_t length);

#pragma GCC visibility push(default)

/* Returns 0 once releases are monitored. It may follow a stop. */
int adapter_start(release_fn on_release);

/* Returns 0 if releases of these pages will be reported. */
int adapter_watch(void *address, size_t length);

/* Returns once every earlier release has been reported. */
void adapter_sync(void);

/* Returns 0 once no report is being made and none will follow. */
int adapter_stop(void);

#pragma GCC visibility pop

#endif
