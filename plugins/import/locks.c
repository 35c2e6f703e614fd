#include "import/locks.h"

#include <pthread.h>

static pthread_mutex_t mutexes[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
static bool abandoned[LOCK_COUNT];

void lock(enum lock which)
{
    pthread_mutex_lock(&mutexes[which]);
}

void unlock(enum lock which)
{
    pthread_mutex_unlock(&mutexes[which]);
}

bool lock_was_abandoned(enum lock which)
{
    bool was = abandoned[which];
    abandoned[which] = false;
    return was;
}

static void before_fork(void)
{
    lock(LOCK_FORK);
}

static void in_parent(void)
{
    unlock(LOCK_FORK);
}

static void in_child(void)
{
    unlock(LOCK_FORK);
    for (enum lock which = 0; which < LOCK_COUNT; which++) {
        if (pthread_mutex_trylock(&mutexes[which]) == 0) {
            unlock(which);
        } else {
            abandoned[which] = true;
            pthread_mutex_init(&mutexes[which], NULL);
        }
    }
}

static void add_fork_handlers(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

void carry_locks_across_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
}
