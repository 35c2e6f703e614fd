/* Noticing a fork, and recovering from it. All of it is safe inside a release.
 *
 * A child is known by a word that the kernel wipes, so fork, _Fork, a bare clone and another libc's
 * fork are alike, and no fork handler need have run. A vfork child shares the word, and counts as
 * its parent. Whatever a child must not inherit keeps the generation in which it was made:
 *
 *     bool whole = fork_lock_take(&thing->lock);
 *     if (thing->generation != fork_generation()) {
 *         start_afresh(thing, whole);
 *         STORE(thing->generation, fork_generation(), RELEASE);
 *     }
 *
 * A reader with no lock compares the generation too, and takes the lock if it differs. */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include "base/sys.h"

/* The word is at the first boundary of the largest page in an area that holds such a page. */
enum { LARGEST_PAGE = 64 << 10 };
INTERNAL uint32_t fork_area[2 * LARGEST_PAGE / sizeof(uint32_t)];

static inline uint32_t *fork_word(void)
{
    return (uint32_t *)(((uintptr_t)fork_area + LARGEST_PAGE - 1) & -(uintptr_t)LARGEST_PAGE);
}

COLD uint32_t fork_generation_renew(void);

/* A number that is never 0, stays the same in a process, and is higher in its children. Each
 * library or plugin that links this file counts for itself. */
static inline uint32_t fork_generation(void)
{
    uint32_t generation = LOAD(*fork_word(), RELAXED);
    return likely(generation) ? generation : fork_generation_renew();
}

/* A mutex that a child can take even if it was held at the fork. Zeroed, it is free. It is not
 * recursive, and no cancellation point.
 *
 * Fork neither holds it nor waits for it: other fork handlers take locks that a thread may hold
 * while it wants this one, or want while it holds this one. */
struct fork_lock {
    uint32_t word; /* the generation of its last holder, above two bits of state */
};

/* Takes the lock. Returns false if it was held at a fork, so that what it guards may be in the
 * middle of a change. */
bool fork_lock_take(struct fork_lock *lock);
/* Takes it only if it is free, and was at any fork. */
bool fork_lock_try(struct fork_lock *lock);
void fork_lock_give(struct fork_lock *lock);

#endif
