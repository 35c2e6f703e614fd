/* How a source proves that it hears: through a subscription and a watch like any other's. All of
 * it needs patcher_run. */
#ifndef MONITOR_SOURCES_SELFTEST_H
#define MONITOR_SOURCES_SELFTEST_H

#include <reltap/events.h>
#include <stdbool.h>

/* Those that hear a release before it is made. Either may be the first to. */
enum { EARLY_SOURCES = RELTAP_SOURCE_RELOC | RELTAP_SOURCE_SITE };

/* Subscribes. Returns false if the process has no place for another subscription. */
bool selftest_begin(void);

/* Unsubscribes. It also ends a test whose thread a fork has left behind. */
void selftest_end(void);

/* Watches the page that holds an address, and keeps this thread's events about it from other
 * subscribers. Signals must be blocked, or a handler could map and release the same address. */
void selftest_expect(const void *address);

/* Ends that watch. Returns whether the page's release was heard, from a reltap_source in `sources`,
 * and on the calling thread unless it came from the kernel. */
bool selftest_heard(unsigned sources);

#endif
