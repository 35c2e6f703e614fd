#include "patcher/lock.h"

#include "base/error.h"
#include "base/fork_lock.h"
#include "base/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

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
    job->result = job->function(job->argument);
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

/* In the base namespace wherever we are: glibc crashes on RTLD_GLOBAL in any other. */
static void *open_global(const char *file, int flags)
{
    return dlmopen(LM_ID_BASE, file, RTLD_NOW | RTLD_GLOBAL | flags);
}

/* One that another copy has loaded, else the one beside us, else whichever the loader finds. */
static void *open_shim(void)
{
    char folder[PATH_MAX], path[PATH_MAX + sizeof SHIM_FILE];
    void *handle = open_global(SHIM_FILE, RTLD_NOLOAD), *self;
    Dl_info info;
    if (!handle && dladdr1(&lock, &info, &self, RTLD_DL_LINKMAP) &&
        !dlinfo(self, RTLD_DI_ORIGIN, folder)) {
        snprintf(path, sizeof path, "%s/%s", folder, SHIM_FILE);
        handle = open_global(path, 0);
    }
    return handle ? handle : open_global(SHIM_FILE, 0);
}

int patcher_join(struct shim_copy *copy)
{
    if (patcher_shim())
        return 0;
    void *handle = open_shim();
    struct shim *found = handle ? dlsym(handle, "reltap_shim") : NULL;
    if (!found)
        return fail(ENOENT, "cannot load " SHIM_FILE ", which belongs beside libreltap: %s",
                    dlerror());
    patcher_lock();
    if (!shim) {
        copy->locked = run_job;
        copy->next = LOAD(found->copies, RELAXED);
        while (!__atomic_compare_exchange_n(&found->copies, &copy->next, copy, true,
                                            __ATOMIC_RELEASE, __ATOMIC_RELAXED))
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
