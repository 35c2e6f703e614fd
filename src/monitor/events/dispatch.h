/* Delivering events, with no lock, no allocation and no write to a line that threads share.
 *
 * Subscriptions live in a fixed array, so a stale pointer to one is always safe to read. A thread
 * counts itself into `inside[index]` of its own record, and only then reads the subscription's
 * `events`. Unsubscribing clears `events`, and only then reads every thread's count. Both pairs
 * are sequentially consistent, so either the thread sees 0 and stays out, or it is waited for.
 * Allocation events are too frequent for that fence: there the unsubscriber supplies it for every
 * thread, with sys_barrier. */
#ifndef MONITOR_EVENTS_DISPATCH_H
#define MONITOR_EVENTS_DISPATCH_H

#include "base/ranges.h"
#include "base/thread.h"
#include "monitor/session/session.h"

#define ALLOCATION_EVENTS (RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE)
enum { EVENT_TYPES = 8, ALL_EVENTS = (1 << EVENT_TYPES) - 1 };

struct reltap_subscription {
    _Alignas(64) reltap_debug_subscription shown;
    void *data;
    struct ranges watches; /* one range of everything, unless it is to watched ranges */
    int64_t rank;          /* priority, then age */
    unsigned sources;      /* that its session asked for */
    bool taken;
    struct owned owned;
    void (*on_end)(void *data);
};

INTERNAL reltap_subscription subscriptions[MAX_SUBSCRIPTIONS];

/* Sets of subscriptions, a bit for each index. Changed under the patcher's lock. */
INTERNAL uint64_t listeners[EVENT_TYPES], watchers;

#define EVERYONE (~0ULL)

static inline uint64_t listeners_to(uint32_t type)
{
    return LOAD(listeners[__builtin_ctz(type)], ACQUIRE);
}

static inline reltap_subscription *first_of(uint64_t set)
{
    return &subscriptions[__builtin_ctzll(set)];
}

/* Takes out of a set the subscription that is to be called first. */
reltap_subscription *take_next(uint64_t *set);

/* Does not keep errno. */
static inline void deliver_to(reltap_subscription *to, struct thread *self, uint32_t type,
                              const reltap_event *event)
{
    uint32_t *inside = &self->inside[to->shown.index];
    ADD(*inside, 1, SEQ_CST);
    if (likely(LOAD(to->shown.events, SEQ_CST) & type)) {
        /* Not locked: at worst, a signal handler's delivery goes uncounted. */
        STORE(self->shown.deliveries, LOAD(self->shown.deliveries, RELAXED) + 1, RELAXED);
        to->shown.callback(event, to->data);
    }
    ADD(*inside, -1, RELEASE);
}

/* To those in `among` that asked for it, in order. `size` is filled in. */
void dispatch_among(reltap_event *event, uint64_t among);

static inline void dispatch(reltap_event *event)
{
    dispatch_among(event, EVERYONE);
}

/* Announces that any release may have been missed. */
void dispatch_gap(uint64_t among);

/* Announces that more will be. */
void dispatch_loss(uint64_t among);

/* Returns once no thread is in the callback of a subscription whose `events` has been cleared. */
void dispatch_wait(const reltap_subscription *subscription);

/* While set, it sees each RELEASE and MAP first, and keeps from everyone else those for which it
 * returns true. */
INTERNAL bool (*dispatch_filter)(const reltap_event *event);

#endif
