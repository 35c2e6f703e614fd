/* Delivering events. It takes no lock and allocates nothing, so it is safe inside a release. A
 * release that is yet to be made goes through release.h. */
#ifndef MONITOR_EVENTS_DISPATCH_H
#define MONITOR_EVENTS_DISPATCH_H

#include "monitor/events/subscription.h"

/* The flags of a report that follows its release: other memory may be there by then, and in use. */
#define LATE_REPORT_FLAGS (RELTAP_FLAG_LATE | RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_IN_ALLOCATOR)

/* A pointer to the RELEASE event of the pages from `start` to `end`, with the other fields given.
 */
#define RELEASE_OF(start, end, ...)                \
    (&(reltap_event){.type = RELTAP_EVENT_RELEASE, \
                     .address = (void *)(start),   \
                     .length = (end) - (start),    \
                     __VA_ARGS__})

/* To the subscriptions in `set`, in order, unless the event is about the thread's scratch page.
 * `size` is filled in. */
void dispatch_to(uint64_t set, reltap_event *event);

/* To those in `among` that asked for the event. */
void dispatch_among(reltap_event *event, uint64_t among);

static inline void dispatch(reltap_event *event)
{
    dispatch_among(event, EVERYONE);
}

/* Announces that any release may have been missed. */
void dispatch_gap(uint64_t among);

/* Announces that more will be. */
void dispatch_loss(uint64_t among);

/* Announces one side of a fork, so that each subscription hears FORK_PREPARE and the other half in
 * pairs, even if it starts or ends between the two. Only a child may hear FORK_CHILD alone. */
void dispatch_fork(uint16_t cause);

/* Returns once no thread is in the callback of a subscription whose `events` has been cleared, and
 * it has heard the other half of each fork. */
void dispatch_finish(reltap_subscription *subscription);

#endif
