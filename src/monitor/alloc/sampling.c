#include "monitor/alloc/sampling.h"

enum { PLACES = 7, OVERFLOWED = 1 << PLACES };

uint8_t sample_buckets[1 << SAMPLE_BUCKET_BITS];

/* By place first, so that few pages are touched. */
static const void *addresses[PLACES][COUNT(sample_buckets)];

void sample_remember(const void *block)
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

bool sample_forget(const void *block)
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

void sample_forget_all(void)
{
    for (size_t bucket = 0; bucket < COUNT(sample_buckets); bucket++) {
        uint8_t used = LOAD(sample_buckets[bucket], RELAXED);
        for (int place = 0; used && place < PLACES; place++)
            STORE(addresses[place][bucket], NULL, RELAXED);
        if (used)
            STORE(sample_buckets[bucket], 0, RELAXED);
    }
}
