/* The watch map: each subscription's watched ranges. */
#ifndef MONITOR_EVENTS_WATCH_H
#define MONITOR_EVENTS_WATCH_H

#include "monitor/events/dispatch.h"

/* Guards every change to the map and to the kernel source. Its holder waits for nothing else, and
 * calls no malloc. It comes after the patcher's lock. */
void watch_lock(void);
void watch_unlock(void);

/* False if the child has lost its watches. */
bool watches_in_child(void);

/* Gives a subscription that is not yet listening an empty map, or one of everything. */
void watches_open(reltap_subscription *subscription, bool everything);
void watches_close(reltap_subscription *subscription);

/* Most releases of a watched range start where the watch does. So each bucket remembers the start
 * of one live watch, which spares those releases the walk down the tree. */
INTERNAL uintptr_t watch_starts[4096];

static inline uintptr_t *watch_bucket(uintptr_t start)
{
    return &watch_starts[((uint32_t)start * 0x61c88647U) >> 20];
}

/* ranges_visit over every watcher's ranges. */
bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument);

#endif
