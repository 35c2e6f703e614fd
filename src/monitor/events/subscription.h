/* Subscriptions, and calling one back with no lock and no write to a line that threads share.
 *
 * Subscriptions live in a fixed array, so a stale pointer to one is always safe to read. A thread
 * counts itself into `inside[index]` of its own record, and only then reads the subscription's
 * `events`. Unsubscribing clears `events`, and only then reads every thread's count. Both pairs
 * are sequentially consistent, so either the thread sees 0 and stays out, or it is waited for.
 * Allocation events are too frequent for that fence: there the unsubscriber supplies it for every
 * thread, with sys_barrier. */
#ifndef MONITOR_EVENTS_SUBSCRIPTION_H
#define MONITOR_EVENTS_SUBSCRIPTION_H

#include "base/ranges.h"
#include "base/thread.h"
#include "monitor/session/session.h"

#define ALLOCATION_EVENTS (RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE)
enum { EVENT_TYPES = 8, ALL_EVENTS = (1 << EVENT_TYPES) - 1 };

struct reltap_subscription {
    _Alignas(256) reltap_debug_subscription shown;
    void *data;
    int64_t rank;     /* priority, then age */
    unsigned sources; /* that its session asked for */
    bool taken;
    uint32_t forks; /* FORK_PREPARE events whose other half it has yet to hear */
    struct owned owned;
    void (*on_end)(void *data);

    /* Under the watch lock. */
    _Alignas(64) struct ranges watches;
    uint64_t watched_at; /* watch_serial, as of its latest watch */
    uint64_t undrawn;    /* how many of its watches the watch map does not show */
    uint8_t column;      /* its bit in the watch map, or 0 */
};

INTERNAL reltap_subscription subscriptions[MAX_SUBSCRIPTIONS];

/* Sets of subscriptions, a bit for each index: those that hear each type of event, and those that
 * watch ranges. Changed under the patcher's lock. */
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

static inline uint64_t bit_of(const reltap_subscription *subscription)
{
    return 1ULL << subscription->shown.index;
}

/* Takes out of a set the subscription that is to be called first, and returns its index. */
static inline size_t take_next_index(uint64_t *set)
{
    size_t next = (size_t)__builtin_ctzll(*set);
    uint64_t rest = *set & (*set - 1), others = rest;
    for (; unlikely(others); others &= others - 1) {
        if (LOAD(first_of(others)->rank, RELAXED) < LOAD(subscriptions[next].rank, RELAXED)) {
            next = (size_t)__builtin_ctzll(others);
            rest = *set & ~(1ULL << next);
        }
    }
    *set = rest;
    return next;
}

static inline reltap_subscription *take_next(uint64_t *set)
{
    return &subscriptions[take_next_index(set)];
}

/* Calls back, in order, those of a set that still want the event, and keeps errno. The count of
 * deliveries is not atomic: at worst, a signal handler's goes uncounted. */
RACY static inline void deliver(uint64_t set, struct thread *self, uint32_t type,
                                const reltap_event *event)
{
    int saved_errno = *self->errno_at;
    while (set) {
        size_t index = take_next_index(&set);
        const reltap_subscription *to = &subscriptions[index];
        ADD(self->inside[index], 1, SEQ_CST);
        if (likely(LOAD(to->shown.events, SEQ_CST) & type)) {
            self->shown.deliveries++;
            to->shown.callback(event, to->data);
        }
        ADD(self->inside[index], -1, RELEASE);
    }
    *self->errno_at = saved_errno;
}

#endif
