#include "teller.h"

#include "base/fork.h"
#include "base/helper_thread.h"
#include "import/locks.h"
#include "import/relay.h"
#include "interposers.h"
#include "patience.h"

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

/* A child would inherit the locks that a hook holds, and no thread to free them. The thread sets
 * `in_hook` and then reads `forks`; a fork counts itself and then reads `in_hook`. */
static uint32_t in_hook, forks;

/* One for each place in the code. */
static struct patience patiences[251];

/* Returns false if the time ran out. */
static bool wait_while(uint32_t *word, uint32_t value, uint64_t nanoseconds)
{
    struct timespec limit = {.tv_nsec = (long)nanoseconds};
    return sys6(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value, (long)&limit, 0, 0) != -ETIMEDOUT;
}

bool teller_is_running(void)
{
    return running_in == fork_generation();
}

static void request_and_wait(const void *caller)
{
    uint32_t ticket = ADD(requested, 1, SEQ_CST), seen;
    struct patience *patience = &patiences[(uintptr_t)caller % COUNT(patiences)];
    sys_wake(&requested);
    while (teller_is_running() && !pthread_equal(thread, pthread_self()) &&
           (int32_t)((seen = LOAD(finished, SEQ_CST)) - ticket) < 0) {
        uint32_t call = LOAD(calls, SEQ_CST);
        uint64_t limit = patience_left(patience, clock_nanoseconds(CLOCK_MONOTONIC));
        if (!wait_while(&finished, seen, limit) && call % 2 && call == LOAD(calls, SEQ_CST)) {
            patience_halve(patience, clock_nanoseconds(CLOCK_MONOTONIC));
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

/* The wait has an end, since the hook may want a lock that the forking thread holds. */
void teller_before_fork(void)
{
    ADD(forks, 1, SEQ_CST);
    uint64_t end = clock_nanoseconds(CLOCK_MONOTONIC) + LONGEST_WAIT;
    for (unsigned steps = 0;
         teller_is_running() && LOAD(in_hook, SEQ_CST) && clock_nanoseconds(CLOCK_MONOTONIC) < end;)
        sys_pause(&steps);
}

/* teller_start may have cleared the count. */
void teller_after_fork(void)
{
    for (uint32_t count = LOAD(forks, SEQ_CST); count && !CAS(forks, &count, count - 1);)
        continue;
    sys_wake(&forks);
}

/* A fork may itself be waiting for a releasing thread, so waiting for one counts as a call. */
static void begin_call(void)
{
    ADD(calls, 1, SEQ_CST);
    for (;;) {
        STORE(in_hook, true, SEQ_CST);
        uint32_t count = LOAD(forks, SEQ_CST);
        if (!count)
            return;
        STORE(in_hook, false, SEQ_CST);
        sys_wait(&forks, count);
    }
}

static void end_call(void)
{
    STORE(in_hook, false, SEQ_CST);
    ADD(calls, 1, SEQ_CST);
}

static void tell(void *address, uint64_t length, void *unused)
{
    if ((uintptr_t)address >= ADDRESS_LIMIT)
        return;
    begin_call();
    interposers_tell(address, MIN(length, ADDRESS_LIMIT - (uintptr_t)address));
    end_call();
}

static void work(void)
{
    if (interposers_need_probe()) {
        begin_call();
        interposers_probe();
        end_call();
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
        calls = in_hook = 0; /* these and the forks may be a parent's */
        STORE(forks, 0, SEQ_CST);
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
