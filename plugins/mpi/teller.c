#include "teller.h"

#include "base/fork.h"
#include "base/helper_thread.h"
#include "import/locks.h"
#include "import/relay.h"
#include "interposers.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

/* A request is work put in `backlog` or a probe that is due, and then a ticket taken from
 * `requested`. The thread reads `requested`, does the work that it finds, and stores what it read
 * in `finished`. `calls` is odd while it is in another library. All are sequentially consistent. */
static uint32_t requested, finished, calls;
static atomic_bool wanted;
static const reltap_backlog_service *backlogs;
static reltap_backlog *backlog;

/* The fork generation in which the thread runs, or 0. It changes under LOCK_DELIVERY. */
static _Atomic uint32_t running_in;
static _Atomic pthread_t thread;

/* A hook that is merely waiting its turn comes back well within the longest wait. One that waits
 * for the releasing thread never does, and the whole wait is lost. So the wait is halved each time
 * that it runs out, for that place in the code alone. */
enum { LONGEST_WAIT_NS = 200 * 1000 * 1000, MOST_HALVINGS = 11 };
static _Atomic uint8_t halvings[251];

/* Returns false if the time ran out. */
static bool wait_while(uint32_t *word, uint32_t value, long nanoseconds)
{
    struct timespec limit = {.tv_nsec = nanoseconds};
    return sys6(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value, (long)&limit, 0, 0) != -ETIMEDOUT;
}

bool teller_is_running(void)
{
    return running_in == fork_generation();
}

static void request_and_wait(const void *caller)
{
    uint32_t ticket = ADD(requested, 1, SEQ_CST), seen;
    _Atomic uint8_t *halved = &halvings[(uintptr_t)caller % COUNT(halvings)];
    sys_wake(&requested);
    while (teller_is_running() && !pthread_equal(thread, pthread_self()) &&
           (int32_t)((seen = LOAD(finished, SEQ_CST)) - ticket) < 0) {
        uint32_t call = LOAD(calls, SEQ_CST);
        uint8_t times = *halved;
        if (!wait_while(&finished, seen, LONGEST_WAIT_NS >> times) && call % 2 &&
            call == LOAD(calls, SEQ_CST)) {
            *halved = MIN(times + 1, MOST_HALVINGS);
            return;
        }
    }
}

void teller_tell(void *address, uint64_t length, const void *caller)
{
    backlogs->add(backlog, address, length);
    request_and_wait(caller);
}

void teller_catch_up(const void *caller)
{
    if (interposers_need_probe() && !pthread_equal(thread, pthread_self()))
        request_and_wait(caller);
}

static void tell(void *address, uint64_t length, void *unused)
{
    if ((uintptr_t)address >= ADDRESS_LIMIT)
        return;
    ADD(calls, 1, SEQ_CST);
    interposers_tell(address, MIN(length, ADDRESS_LIMIT - (uintptr_t)address));
    ADD(calls, 1, SEQ_CST);
}

static void work(void)
{
    if (interposers_need_probe()) {
        ADD(calls, 1, SEQ_CST);
        interposers_probe();
        ADD(calls, 1, SEQ_CST);
    }
    backlogs->drain(backlog, tell, NULL);
}

/* Returns whether the thread has given up its post. */
static bool resign_unless(bool needed)
{
    lock(LOCK_DELIVERY);
    bool resigns = !needed || !wanted;
    if (resigns)
        running_in = 0;
    unlock(LOCK_DELIVERY);
    return resigns;
}

static void *run(void *unused)
{
    enum { NEARLY_A_SECOND = 999999999 };
    thread = pthread_self();
    for (bool needed = true; !resign_unless(needed);) {
        uint32_t ticket = LOAD(requested, SEQ_CST);
        if (ticket != LOAD(finished, SEQ_CST))
            work();
        STORE(finished, ticket, SEQ_CST);
        sys_wake(&finished);
        needed = wait_while(&requested, ticket, NEARLY_A_SECOND) || !program_has_ended();
    }
    sys_wake(&finished);
    return NULL;
}

int teller_start(const reltap_backlog_service *service)
{
    lock(LOCK_DELIVERY);
    backlogs = service;
    wanted = true;
    int result = backlog ? 0 : backlogs->open(&backlog);
    if (result == 0 && !teller_is_running()) {
        pthread_t started;
        calls = 0; /* a parent's thread may have been in one */
        if ((result = helper_thread_start(&started, "reltap/tell", run, NULL)) == 0) {
            pthread_detach(started);
            running_in = fork_generation();
        }
    }
    unlock(LOCK_DELIVERY);
    return result;
}

void teller_stop(void)
{
    wanted = false;
    ADD(requested, 1, SEQ_CST);
    sys_wake(&requested);
}
