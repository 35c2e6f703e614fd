/* Choosing, in the hook, which blocks a subscription with `sample_bytes` hears of.
 *
 * One number is drawn for each block, so whatever a subscription hears, those that sample more
 * finely hear too. The addresses of the blocks that were drawn are remembered until their free. */
#ifndef MONITOR_ALLOC_SAMPLING_H
#define MONITOR_ALLOC_SAMPLING_H

#include "base/thread.h"

#include <reltap/reltap.h>

enum { SAMPLE_BUCKET_BITS = 14 };

/* For each bucket of addresses, a bit for each of its places that is in use, and one that stays set
 * once an address has found no place. A block's allocation happens before its free, so relaxed
 * loads see its bit and its address. Places pass between threads by release and acquire. */
INTERNAL uint8_t sample_buckets[1 << SAMPLE_BUCKET_BITS];

static inline size_t sample_bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15U >> (64 - SAMPLE_BUCKET_BITS);
}

static inline bool sample_may_have(const void *block)
{
    return LOAD(sample_buckets[sample_bucket_of(block)], RELAXED);
}

/* A congruential generator. The address keeps threads and forked children from drawing alike. */
static inline uint64_t sample_draw(struct thread *self, const void *block)
{
    return self->random = (self->random + ((uintptr_t)block | 1)) * 0xd1342543de82ef95U;
}

/* True with a chance of `size` in `sample_bytes`. */
static inline bool sample_takes(uint64_t drawn, uint64_t sample_bytes, size_t size)
{
    return (uint64_t)((unsigned __int128)drawn * sample_bytes >> 64) < size;
}

/* Of the subscriptions that listen. Relaxed. */
INTERNAL struct samplers {
    uint64_t finest;   /* the smallest `sample_bytes` */
    uint64_t hear_all; /* who is known to have none */
    bool any;
} samplers;

/* Takes note of the set of subscriptions that listen. Needs patcher_run. */
void samplers_set(uint64_t set);

/* Takes out of a set the samplers that are not to hear an event. */
uint64_t samplers_choose(uint64_t set, uint64_t drawn, const reltap_event *event);

static inline bool is_passed_over(const void *block)
{
    return LOAD(samplers.finest, RELAXED) && !sample_may_have(block);
}

#endif
