/* Carrying the monitor across fork, with no lock left held in the child. */
#include "monitor/host/fork.h"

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
    patcher_lock();
    watch_lock();
}

static void in_parent(void)
{
    watch_unlock();
    patcher_unlock();
    announce(RELTAP_CAUSE_FORK_PARENT);
}

static void in_child(void)
{
    int saved_errno = errno;
    thread_after_fork();
    watch_unlock();
    kernel_after_fork();
    patcher_unlock();
    errno = saved_errno;
    announce(RELTAP_CAUSE_FORK_CHILD);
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
