/* A mutex that a forked child can take even if it was held at the fork.
 *
 * Fork neither holds it nor waits for it. Other fork handlers run before and after ours, and take
 * locks that a thread may hold while it wants this one, or want while it holds this one. So the
 * child may find what the lock guards in the middle of a change, and is told so. */
#ifndef BASE_FORK_LOCK_H
#define BASE_FORK_LOCK_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it is free. It is not recursive. */
struct fork_lock {
    uint32_t word; /* the holder's thread id, and the top bit if others may be waiting */
};

/* Takes the lock. Returns false if it was held by a thread that a fork left behind. */
bool fork_lock_take(struct fork_lock *lock);
void fork_lock_give(struct fork_lock *lock);

#endif
