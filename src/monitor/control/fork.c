/* Carrying the monitor across fork, with no lock left held in the child. */
#include "monitor/control/fork.h"

#include "base/error.h"
#include "monitor/events/watch.h"
#include "monitor/sources/kernel.h"
#include "patcher/lock.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static void announce(uint16_t cause)
{
    dispatch(&(reltap_event){.type = RELTAP_EVENT_FORK, .cause = cause});
}

static void before_fork(void)
{
    announce(RELTAP_CAUSE_FORK_PREPARE);
}

static void in_parent(void)
{
    announce(RELTAP_CAUSE_FORK_PARENT);
}

static void in_child(void)
{
    int saved_errno = errno;
    thread_after_fork();
    bool whole = watches_in_child();
    announce(RELTAP_CAUSE_FORK_CHILD);
    kernel_after_fork();
    if (!patcher_after_fork() || !whole)
        dispatch_loss(EVERYONE);
    errno = saved_errno;
}

static int registration;

static void prepare(void)
{
    page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    registration = pthread_atfork(before_fork, in_parent, in_child);
}

int process_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    return registration ? fail_with(registration, "cannot register the fork handlers") : 0;
}
