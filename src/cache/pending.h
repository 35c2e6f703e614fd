/* Work that callbacks leave for the next call on the cache. Posting takes no lock, never waits and
 * may interrupt itself or the taker. There is a fixed amount of room. */
#ifndef CACHE_PENDING_H
#define CACHE_PENDING_H

#include "cache/region.h"

enum { PENDING_WORDS = 8, PENDING_SLOTS = 64 * PENDING_WORDS };

/* Each of them also means that every region is to be forgotten. */
enum pending_note {
    PENDING_EVERYTHING = 1 << 0,
    PENDING_OVERFLOW = 1 << 1,
    PENDING_COVERAGE = 1 << 2, /* must be asked for again */
    PENDING_IN_CHILD = 1 << 3
};

/* A poster claims a slot, fills it and marks it ready (or sets a note), and only then counts itself
 * in `posted`. The taker, who has the cache's lock, reads `posted` first and subtracts that much
 * only once it has acted on all that was ready. So while `posted` is 0, every callback that has
 * returned has had its effect. All of it is sequentially consistent. */
struct pending {
    _Atomic uint64_t posted;
    _Alignas(CACHE_LINE) _Atomic unsigned notes;
    _Atomic uint64_t claimed[PENDING_WORDS], ready[PENDING_WORDS];
    struct span slots[PENDING_SLOTS];
};

static inline uint64_t pending_count(const struct pending *pending)
{
    return atomic_load(&pending->posted);
}

void pending_post_span(struct pending *pending, struct span span);
void pending_post_note(struct pending *pending, unsigned notes);

/* Frees the slots of threads that a fork left behind. No other thread may exist. */
void pending_reset(struct pending *pending);

unsigned pending_take_notes(struct pending *pending);
void pending_take_spans(struct pending *pending, void (*act)(void *, struct span), void *argument);

/* `count` is what pending_count gave before the taking. */
void pending_finish(struct pending *pending, uint64_t count);

#endif
