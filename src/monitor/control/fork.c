#include "monitor/control/fork.h"

#include "base/error.h"
#include "base/foreign_thread.h"
#include "monitor/events/dispatch.h"
#include "monitor/events/release.h"
#include "monitor/sources/bare_forks.h"
#include "monitor/sources/source.h"
#include "patcher/lock.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <unistd.h>

static uint32_t recovered_in; /* a fork_generation */
static bool is_unannounced;   /* this is a child, and its subscribers have not been told */

void process_notice_fork(void)
{
    static struct fork_lock lock;
    if (likely(LOAD(recovered_in, ACQUIRE) == fork_generation()))
        return;
    fork_lock_take(&lock);
    if (recovered_in != fork_generation()) {
        EACH_SOURCE(after_fork);
        STORE(is_unannounced, true, RELAXED);
        STORE(recovered_in, fork_generation(), RELEASE);
    }
    fork_lock_give(&lock);
}

void process_catch_up(void)
{
    process_notice_fork();
    EACH_SOURCE(wake);
    tell_of_foreign_threads();
    if (unlikely(LOAD(is_unannounced, RELAXED))) {
        release_end_inherited();
        dispatch_gap(EVERYONE);
        STORE(is_unannounced, false, RELAXED);
    }
}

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
    thread_self(); /* which lets the other threads' records go */
    process_notice_fork();
    STORE(is_unannounced, false, RELAXED);
    dispatch_fork(RELTAP_CAUSE_FORK_CHILD);
    release_end_inherited();
    if (!patcher_after_fork())
        dispatch_loss(EVERYONE);
    errno = saved_errno;
}

/* A libc that was loaded again, or listed again, is first made to drop what it has from us. */
void process_hear_forks_of(const struct object *object)
{
    static char handle;
    if (!object->is_libc || span_holds(&object->extent, gnu_get_libc_version()))
        return;
    void (*finalize)(void *) = image_function_named(&object->image, "__cxa_finalize");
    int (*add)(void (*)(void), void (*)(void), void (*)(void), void *) =
        image_function_named(&object->image, "__register_atfork");
    if (finalize && add) {
        finalize(&handle);
        add(before_fork, in_parent, in_child, &handle);
    }
}

static int registration;

static void prepare(void)
{
    page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    foreign_threads_prepare();
    recovered_in = fork_generation();
    registration = pthread_atfork(before_fork, in_parent, in_child);
}

int process_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    return registration ? fail_with(registration, "cannot register the fork handlers") : 0;
}
