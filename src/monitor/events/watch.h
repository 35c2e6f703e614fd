/* Who is to hear a release. Each subscription's tree holds its watches, and the watch map shows
 * most of them at a glance. */
#ifndef MONITOR_EVENTS_WATCH_H
#define MONITOR_EVENTS_WATCH_H

#include "monitor/events/subscription.h"
#include "monitor/events/watch_map.h"

/* A watch is a node whose `value` is its subscription, and which has these `marks`. */
enum {
    WATCH_DRAWN = 1 << 0,    /* in the watch map */
    WATCH_IN_KERNEL = 1 << 1 /* registered with the kernel source */
};

/* Sets of subscriptions to releases. Written under the watch lock, and read with none. */
INTERNAL struct audience {
    uint64_t by_columns[UINT8_MAX + 1]; /* the owners of those columns, and the unfiltered */
    uint64_t unfiltered;                /* hear every release */
    uint64_t undrawn;                   /* have watches that only their trees show */
    uint64_t again;                     /* RELTAP_SUBSCRIBE_AGAIN */
    uint64_t unmarked; /* not 0 if a release can matter though the watch map shows nothing */
    uint64_t unusual;  /* not 0 if audience_refine has something to do, or someone hears again */
} audience;

/* Rises with each watch, after the watch can be seen. */
INTERNAL uint64_t watch_serial;

/* Guards every change to the watches and to the kernel source. Its holder waits for nothing else,
 * and calls no malloc. It comes after the patcher's lock. Fork does not hold it: a child that finds
 * a change half made mends the watches when it next takes the lock. */
void watch_lock(void);
void watch_unlock(void);

/* ---- Under the watch lock ---- */

/* Call after any change to `listeners` or `watchers`. */
void audience_update(void);

/* Adds a watch of whole pages or counts it once more. NULL if memory has run out. */
struct range *watch_add(reltap_subscription *subscription, uintptr_t start, uintptr_t end);

/* Ends a watch, whatever its count. */
void watch_remove(struct range *watch);

/* ---- Safe inside a release ---- */

/* ranges_visit and ranges_next over the watches of a set of subscriptions. For the second, an
 * unfiltered one watches everything. */
bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument);
uintptr_t watches_next(uint64_t among, uintptr_t address);

/* Those that have made a watch since watch_serial had this value, and those that hear again. */
uint64_t may_have_pinned_since(uint64_t serial);

/* Completes a set that was read from `by_columns`, from the trees, and hides the self-test. */
uint64_t audience_refine(uint64_t set, const reltap_event *release);

uint64_t audience_of(const reltap_event *release);

/* ---- The self-test, which needs the patcher's lock ----
 *
 * Between these two calls, the calling thread's events about a page reach no subscriber. The second
 * says whether one of them was a RELEASE. The thread's signals must be blocked, or a handler could
 * map and release the same address. `file` is -1, or a descriptor of which the page is the only
 * mapping. */
void audience_expect(const void *page, int file);
bool audience_heard(void);

/* Whether an event is one of those, and whether a descriptor is that file's. */
bool audience_hides(const reltap_event *event);
bool audience_hides_file(int file);

#endif
