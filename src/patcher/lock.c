#include "patcher/lock.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/thread.h"
#include "patcher/objects/loader.h"
#include "patcher/objects/objects.h"
#include "patcher/shim_loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

struct job {
    int (*function)(void *);
    void *argument;
    int result;
};

static struct fork_lock lock;
static pthread_t holder; /* 0 while the lock is free */
static unsigned depth;
static bool torn;

static void *shim_handle;
static struct shim *shim;

static bool is_holder(void)
{
    return LOAD(holder, RELAXED) == pthread_self();
}

void patcher_lock(void)
{
    if (!is_holder()) {
        if (!fork_lock_take(&lock))
            torn = true;
        depth = 0;
        STORE(holder, pthread_self(), RELAXED);
    }
    depth++;
}

void patcher_unlock(void)
{
    if (--depth)
        return;
    STORE(holder, 0, RELAXED);
    fork_lock_give(&lock);
}

bool patcher_try_lock(void)
{
    if (!fork_lock_try(&lock))
        return false;
    if (torn) {
        fork_lock_give(&lock);
        return false;
    }
    depth = 1;
    STORE(holder, pthread_self(), RELAXED);
    return true;
}

bool patcher_after_fork(void)
{
    if (is_holder()) {
        fork_lock_take(&lock); /* a callback has forked, and its thread has a new id */
        return true;
    }
    patcher_lock();
    bool whole = !torn;
    patcher_unlock();
    return whole;
}

bool patcher_was_torn(void)
{
    bool was = torn;
    torn = false;
    return was;
}

bool patcher_is_busy(void)
{
    return is_holder() || (this_thread && this_thread->job);
}

static void run_job(void)
{
    struct thread *self = this_thread;
    struct job *job = self ? self->job : NULL;
    if (!job)
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    patcher_lock();
    self->job = NULL;
    uint8_t was = own_calls_begin(self);
    job->result = job->function(job->argument);
    own_calls_end(self, was);
    patcher_unlock();
    pthread_setcancelstate(cancellation, NULL);
}

int patcher_locked(int (*function)(void *), void *argument)
{
    struct thread *own = thread_self(), *self = own ? own : thread_borrow();
    struct job job = {function, argument, 0}, *outer = self->job;
    int saved_errno = errno;
    self->job = &job;
    (void)dlsym(shim_handle, "reltap_shim_lock");
    if (self->job)
        job.result = fail_with(ENOTSUP, "dlsym did not run the shim's resolver: is it interposed?");
    self->job = outer;
    if (!own)
        thread_give_back();
    errno = saved_errno;
    return job.result;
}

int patcher_join(struct shim_copy *copy)
{
    if (patcher_shim())
        return 0;
    void *handle = shim_load();
    struct shim *found = handle ? dlsym(handle, "reltap_shim") : NULL;
    if (!found)
        return handle ? fail(ENOENT, SHIM_FILE " is not reltap's: %s", dlerror()) : -ENOENT;
    if (objects_self_is_host)
        loader_keep_loaded(&lock); /* as libreltap.so is: others keep pointers to our stubs */
    patcher_lock();
    if (!shim) {
        const struct shim_copy *listed =
            LOAD(found->copies, ACQUIRE); /* a fork may have cut a join short */
        while (listed && listed != copy)
            listed = listed->next;
        copy->locked = run_job;
        for (bool done = listed; !done; done = CAS(found->copies, &copy->next, copy))
            ;
        shim_handle = handle;
        STORE(shim, found, RELEASE);
    }
    patcher_unlock();
    return 0;
}

struct shim *patcher_shim(void)
{
    return LOAD(shim, ACQUIRE);
}
