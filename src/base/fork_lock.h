/* A mutex that fork holds, so that the child finds what it guards whole.
 *
 * Fork handlers that were registered before ours run after it. One of them may want a lock whose
 * holder is waiting for this one, and neither knows of the other. So a thread that one fork has
 * kept waiting for a whole second goes ahead. The fork is then almost surely waiting for that
 * thread, but may only be slow, and so the child is told if it came in the middle of a change. */
#ifndef BASE_FORK_LOCK_H
#define BASE_FORK_LOCK_H

#include <pthread.h>
#include <stdbool.h>

struct fork_lock {
    pthread_mutex_t door;  /* held by a fork, and by any holder that did not go ahead */
    pthread_mutex_t inner; /* held by every holder but a fork */
    unsigned forks;        /* odd while a fork holds the door */
    unsigned stuck;        /* its value when a wait last ran out: none waits for that fork again */
    bool has_door;
};
#define FORK_LOCK_INITIALIZER                                             \
    {                                                                     \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, 0, 0, false \
    }

void fork_lock_take(struct fork_lock *lock);
void fork_lock_give(struct fork_lock *lock);

void fork_lock_before_fork(struct fork_lock *lock);
void fork_lock_in_parent(struct fork_lock *lock);

/* Returns false if another thread held the lock at the moment of the fork. */
bool fork_lock_in_child(struct fork_lock *lock);

#endif
