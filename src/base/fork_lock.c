#include "base/fork_lock.h"

#include "base/sys.h"

#include <time.h>

static bool wait_for_door(struct fork_lock *lock)
{
    for (;;) {
        unsigned forks = LOAD(lock->forks, RELAXED);
        if (forks & 1 && LOAD(lock->stuck, RELAXED) == forks)
            return false;
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec++;
        if (!pthread_mutex_timedlock(&lock->door, &limit))
            return true;
        if (LOAD(lock->forks, RELAXED) == forks)
            STORE(lock->stuck, forks, RELAXED);
    }
}

void fork_lock_take(struct fork_lock *lock)
{
    bool has_door = !pthread_mutex_trylock(&lock->door) || wait_for_door(lock);
    pthread_mutex_lock(&lock->inner);
    lock->has_door = has_door;
}

void fork_lock_give(struct fork_lock *lock)
{
    bool has_door = lock->has_door;
    pthread_mutex_unlock(&lock->inner);
    if (has_door)
        pthread_mutex_unlock(&lock->door);
}

void fork_lock_before_fork(struct fork_lock *lock)
{
    pthread_mutex_lock(&lock->door);
    pthread_mutex_lock(&lock->inner); /* one who went ahead of an earlier fork may still be in */
    pthread_mutex_unlock(&lock->inner);
    ADD(lock->forks, 1, RELAXED);
}

void fork_lock_in_parent(struct fork_lock *lock)
{
    ADD(lock->forks, 1, RELAXED);
    pthread_mutex_unlock(&lock->door);
}

bool fork_lock_in_child(struct fork_lock *lock)
{
    fork_lock_in_parent(lock);
    if (pthread_mutex_trylock(&lock->inner)) {
        pthread_mutex_init(&lock->inner, NULL);
        return false;
    }
    pthread_mutex_unlock(&lock->inner);
    return true;
}
