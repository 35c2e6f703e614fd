/* Calling the subscriptions that are to hear of a block. It is inline, as part of each malloc. */
#ifndef MONITOR_ALLOC_DELIVERY_H
#define MONITOR_ALLOC_DELIVERY_H

#include "monitor/alloc/sampling.h"
#include "monitor/events/dispatch.h"

/* Without callback_enter's fence, which the unsubscriber supplies. */
static inline void call_back(reltap_subscription *to, struct thread *self,
                             const reltap_event *event)
{
    struct callback callback;
    callback_prepare(&callback, self, to, callback_leave);
    STORE(*callback.inside, callback.inside_before + 1, RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (likely(LOAD(to->abi.events, ACQUIRE) & event->type))
        to->abi.callback(event, to->data);
    callback_leave(&callback);
}

static inline void deliver(uint64_t set, struct thread *self, const reltap_event *event)
{
    int saved_errno = *self->errno_at;
    while (set)
        call_back(take_next(&set), self, event);
    *self->errno_at = saved_errno;
}

/* `allocating` must be set, and for a new block a number drawn. */
ALWAYS_INLINE void report(struct thread *self, uint32_t type, uint16_t cause, uint32_t flags,
                          const void *block, size_t size, const void *caller)
{
    const reltap_event event = {.size = sizeof event,
                                .type = type,
                                .cause = cause,
                                .source = RELTAP_SOURCE_RELOC,
                                .flags = flags,
                                .address = (void *)block,
                                .length = size,
                                .caller = caller};
    uint64_t set = listeners_to(type);
    if (LOAD(samplers.any, RELAXED) || set & ~LOAD(samplers.hear_all, RELAXED))
        set = samplers_choose(set, self->random, &event);
    deliver(set, self, &event);
}

#endif
