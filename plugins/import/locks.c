#include "import/locks.h"

#include <pthread.h>

static pthread_mutex_t mutexes[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};

void lock(enum lock which)
{
    pthread_mutex_lock(&mutexes[which]);
}

void unlock(enum lock which)
{
    pthread_mutex_unlock(&mutexes[which]);
}

static void lock_all(void)
{
    for (enum lock which = 0; which < LOCK_COUNT; which++)
        lock(which);
}

static void unlock_all(void)
{
    for (enum lock which = 0; which < LOCK_COUNT; which++)
        unlock(which);
}

static void add_fork_handlers(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

void hold_locks_across_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
}
