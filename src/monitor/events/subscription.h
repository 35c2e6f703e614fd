/* Subscriptions, and calling one back with no lock.
 *
 * Subscriptions live in a fixed array, so a stale pointer to one is always safe to read. A thread
 * counts itself into `inside[index]` of its own record, and only then reads the subscription's
 * `events`. Unsubscribing clears `events`, and only then reads every thread's count. Both pairs
 * are sequentially consistent, so either the thread sees 0 and stays out, or it is waited for.
 * Allocation events are too frequent for that fence: there the unsubscriber supplies it for every
 * thread, with sys_barrier. */
#ifndef MONITOR_EVENTS_SUBSCRIPTION_H
#define MONITOR_EVENTS_SUBSCRIPTION_H

#include "base/jump_guard.h"
#include "base/ranges.h"
#include "base/thread.h"
#include "monitor/session/session.h"

#define ALLOCATION_EVENTS (RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE)
enum { EVENT_TYPES = 9, ALL_EVENTS = (1 << EVENT_TYPES) - 1 };

struct reltap_subscription {
    _Alignas(256) reltap_debug_subscription abi;
    void *data;
    int64_t rank;     /* priority, then age */
    unsigned sources; /* that its session asked for */
    uint64_t sample_bytes;
    bool taken;
    bool may_cache; /* it watches, hears again, or has asked for its coverage */
    uint32_t forks; /* FORK_PREPARE events whose other half it has yet to hear */
    struct owned owned;
    void (*on_end)(void *data);
    void *end_data;
    uint64_t displaced; /* statistics.displaced, when its coverage was last asked for */

    /* Under the watch lock. */
    _Alignas(64) struct ranges watches;
    uint64_t tree_only; /* how many of its watches the watch map does not show */
    uint8_t column;     /* its bit in the watch map, or 0 */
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
    return &subscriptions[(unsigned)__builtin_ctzll(set)];
}

static inline uint64_t bit_of(const reltap_subscription *subscription)
{
    return 1ULL << subscription->abi.index;
}

/* The member of a set that is to be called first. */
reltap_subscription *first_by_rank(uint64_t set);

/* Takes that member out of the set. */
static inline reltap_subscription *take_next(uint64_t *set)
{
    reltap_subscription *next = unlikely(*set & (*set - 1)) ? first_by_rank(*set) : first_of(*set);
    *set ^= bit_of(next);
    return next;
}

/* A place for a subscription that hears nothing yet, or NULL if all are taken. Both need the
 * patcher's lock. */
reltap_subscription *subscription_take(const reltap_subscribe_options *options, const char *owner,
                                       unsigned sources);
void subscription_give_back(reltap_subscription *subscription);

/* A thread's stay in a subscription's callback, which a jump ends too. It must be on the stack. */
struct callback {
    jump_guard guard;
    struct thread *thread;
    uint32_t *inside;
    uint32_t inside_before, callbacks_before;
};

static inline void callback_leave(void *argument)
{
    struct callback *callback = argument;
    STORE(*callback->inside, callback->inside_before, RELEASE);
    callback->thread->callbacks = callback->callbacks_before;
    jump_guard_pop(&callback->guard, false);
}

/* All of entering but raising `inside`. on_jump(callback) must leave. */
static inline void callback_prepare(struct callback *callback, struct thread *self,
                                    const reltap_subscription *to, void (*on_jump)(void *))
{
    callback->thread = self;
    callback->inside = &self->inside[to->abi.index];
    callback->inside_before = LOAD(*callback->inside, RELAXED);
    callback->callbacks_before = self->callbacks;
    jump_guard_push(&callback->guard, on_jump, callback);
    self->callbacks++;
}

/* The caller reads the subscription's `events` only afterwards. */
static inline void callback_enter(struct callback *callback, struct thread *self,
                                  const reltap_subscription *to)
{
    callback_prepare(callback, self, to, callback_leave);
    ADD(*callback->inside, 1, SEQ_CST);
}

#endif
