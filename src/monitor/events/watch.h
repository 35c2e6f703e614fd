/* Who is to hear a release. Each subscription's tree holds its watches, and the watch map shows
 * most of them in a few loads. */
#ifndef MONITOR_EVENTS_WATCH_H
#define MONITOR_EVENTS_WATCH_H

#include "monitor/events/subscription.h"
#include "monitor/events/watch_map.h"

/* A watch is a node whose `value` is its subscription, and which has these `marks`. */
enum { WATCH_DRAWN = 1 << 0 /* in the watch map */ };

/* Sets of subscriptions to releases. Written under the watch lock, and read with none. */
INTERNAL struct audience {
    uint64_t by_columns[UINT8_MAX + 1]; /* the owners of those columns, and the unfiltered */
    uint64_t unfiltered;                /* hear every release */
    uint64_t tree_only;                 /* have watches that only their trees show */
    uint64_t again;                     /* RELTAP_SUBSCRIBE_AGAIN */
} audience;

/* Guards every change to the watches and to the kernel source. Its holder waits for nothing else,
 * and calls no malloc. It comes after the patcher's lock. Fork does not hold it: a child that finds
 * a change half made mends the watches when it next takes the lock. */
void watch_lock(void);
void watch_unlock(void);

/* ---- Under the watch lock ---- */

/* Sets what a subscription with no watches hears. It needs the patcher's lock too. */
void audience_set_events(reltap_subscription *subscription, uint32_t events);

/* Adds a watch of whole pages or counts it once more, and ends with a full fence. NULL if memory
 * has run out. */
struct range *watch_add(reltap_subscription *subscription, uintptr_t start, uintptr_t end);

/* Ends a watch, whatever its count. */
void watch_remove(struct range *watch);

/* ---- Safe inside a release ---- */

/* ranges_visit and ranges_next over the watches of a set of subscriptions. For the second, an
 * unfiltered one watches everything. */
bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument);
uintptr_t watches_next(uint64_t among, uintptr_t address);

/* Who is to hear the release of a span. */
uint64_t audience_of(struct span span);

#endif
