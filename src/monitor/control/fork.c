/* Carrying the monitor across fork, which takes none of our locks and so never waits for a thread.
 */
#include "monitor/control/fork.h"

#include "base/error.h"
#include "monitor/events/dispatch.h"
#include "monitor/events/flight.h"
#include "monitor/sources/source.h"
#include "patcher/lock.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static void before_fork(void)
{
    dispatch_fork(RELTAP_CAUSE_FORK_PREPARE);
}

static void in_parent(void)
{
    dispatch_fork(RELTAP_CAUSE_FORK_PARENT);
}

static void in_child(void)
{
    int saved_errno = errno;
    flights_find_orphans();
    thread_after_fork();
    EACH_SOURCE(after_fork);
    audience_heard(); /* ends another thread's self-test, and mends any watch that was half made */
    dispatch_fork(RELTAP_CAUSE_FORK_CHILD);
    flights_land_orphans();
    if (!patcher_after_fork())
        dispatch_loss(EVERYONE);
    errno = saved_errno;
}

static int registration;

static void prepare(void)
{
    page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    flights_prepare();
    registration = pthread_atfork(before_fork, in_parent, in_child);
}

int process_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    return registration ? fail_with(registration, "cannot register the fork handlers") : 0;
}
