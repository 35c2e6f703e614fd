/* The watch map: each subscription's watched ranges. */
#ifndef MONITOR_EVENTS_WATCH_H
#define MONITOR_EVENTS_WATCH_H

#include "monitor/events/dispatch.h"

/* Guards every change to the map and to the kernel source. Its holder waits for nothing else, and
 * calls no malloc. It comes after the patcher's lock. */
void watch_lock(void);
void watch_unlock(void);

/* Gives a subscription that is not yet listening an empty map, or one of everything. */
void watches_open(reltap_subscription *subscription, bool everything);
void watches_close(reltap_subscription *subscription);

/* ranges_visit over every watcher's ranges. */
bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument);

#endif
