#include "monitor/alloc/sampling.h"

#include "monitor/events/dispatch.h"

enum { PLACES = 7, OVERFLOWED = 1 << PLACES };

struct samplers samplers;
uint8_t sample_buckets[1 << SAMPLE_BUCKET_BITS];

/* By place first, so that few pages are touched. */
static const void *addresses[PLACES][COUNT(sample_buckets)];

static void sample_remember(const void *block)
{
    size_t bucket = sample_bucket_of(block);
    uint8_t used = LOAD(sample_buckets[bucket], RELAXED);
    int place;
    do
        place = __builtin_ctz(~used | OVERFLOWED);
    while (!CAS(sample_buckets[bucket], &used, used | 1 << place));
    if (place < PLACES)
        STORE(addresses[place][bucket], block, RELAXED);
}

/* Whether the block may have been remembered. */
static bool sample_forget(const void *block)
{
    size_t bucket = sample_bucket_of(block);
    uint8_t used = LOAD(sample_buckets[bucket], RELAXED);
    for (int place = 0; place < PLACES; place++) {
        if (used >> place & 1 && LOAD(addresses[place][bucket], RELAXED) == block) {
            STORE(addresses[place][bucket], NULL, RELAXED);
            __atomic_fetch_and(&sample_buckets[bucket], ~(1 << place), __ATOMIC_RELEASE);
            return true;
        }
    }
    return used & OVERFLOWED;
}

/* While nobody samples. */
static void sample_forget_all(void)
{
    for (size_t bucket = 0; bucket < COUNT(sample_buckets); bucket++) {
        uint8_t used = LOAD(sample_buckets[bucket], RELAXED);
        for (int place = 0; used && place < PLACES; place++)
            STORE(addresses[place][bucket], NULL, RELAXED);
        if (used)
            STORE(sample_buckets[bucket], 0, RELAXED);
    }
}

void samplers_set(uint64_t set)
{
    uint64_t least = UINT64_MAX, unsampled = 0;
    bool any = false;
    for (; set; set &= set - 1) {
        uint64_t sample_bytes = first_of(set)->sample_bytes;
        least = sample_bytes < least ? sample_bytes : least;
        any |= sample_bytes;
        unsampled |= sample_bytes ? 0 : set & -set;
    }
    if (samplers.any && !any)
        sample_forget_all();
    STORE(samplers.any, any, RELAXED);
    STORE(samplers.finest, least, RELAXED);
    STORE(samplers.hear_all, unsampled, RELAXED);
}

uint64_t samplers_choose(uint64_t set, uint64_t drawn, const reltap_event *event)
{
    if (event->type == RELTAP_EVENT_FREE && LOAD(samplers.any, RELAXED) &&
        sample_forget(event->address))
        return set;
    bool is_sampled = false;
    for (uint64_t rest = set; rest; rest &= rest - 1) {
        uint64_t sample_bytes = LOAD(first_of(rest)->sample_bytes, RELAXED);
        if (!sample_bytes)
            continue;
        if (event->flags & RELTAP_FLAG_RESTORED || sample_takes(drawn, sample_bytes, event->length))
            is_sampled = true;
        else
            set &= ~(rest & -rest);
    }
    if (is_sampled)
        sample_remember(event->address);
    return set;
}
