#include "base/thread.h"

#include "base/debug.h"

#include <errno.h>
#include <features.h>
#include <string.h>
#if __GLIBC_PREREQ(2, 32)
#include <sys/single_threaded.h>
#endif

enum { POOL_BYTES = 16 * 1024 };

__thread struct thread *this_thread __attribute__((tls_model("initial-exec")));
size_t inside_used;

static int32_t process;
static int spare_errno;
static struct thread spare = {
    .shown = {.size = sizeof spare.shown, .tid = -1, .inside = spare.inside},
    .errno_at = &spare_errno,
};

struct thread *thread_first(void)
{
    return &spare;
}

struct thread *thread_next(const struct thread *thread)
{
    return (struct thread *)(thread == &spare ? LOAD(debug_block.threads, ACQUIRE)
                                              : thread->shown.next);
}

static bool take(struct thread *thread, int32_t from, int32_t tid)
{
    return __atomic_compare_exchange_n(&thread->shown.tid, &from, tid, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_RELAXED);
}

static struct thread *take_free(int32_t tid)
{
    for (struct thread *t = thread_next(&spare); t; t = thread_next(t))
        if (!LOAD(t->shown.tid, RELAXED) && take(t, 0, tid))
            return t;
    return NULL;
}

/* Sweeps the whole pool, so that the cost is shared among the claims that follow. */
static void free_the_dead(int32_t pid)
{
    for (struct thread *t = thread_next(&spare); t; t = thread_next(t)) {
        int32_t tid = LOAD(t->shown.tid, RELAXED);
        if (tid > 0 && sys3(SYS_tgkill, pid, tid, 0) == -ESRCH)
            take(t, tid, 0);
    }
}

static struct thread *take_new(int32_t tid)
{
    struct thread *pool = sys_map(POOL_BYTES);
    if (!pool)
        return NULL;
    struct thread *last = pool + POOL_BYTES / sizeof *pool - 1;
    for (struct thread *t = pool; t <= last; t++)
        t->shown = (reltap_debug_thread){
            .size = sizeof t->shown, .next = &t[1].shown, .inside = t->inside};
    pool->shown.tid = tid;
    last->shown.next = LOAD(debug_block.threads, RELAXED);
    while (!__atomic_compare_exchange_n(&debug_block.threads, &last->shown.next, &pool->shown, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        ;
    return pool;
}

/* The record's last owner is dead, which orders its writes before these in a way that
 * ThreadSanitizer cannot see. */
RACY static void clear(struct thread *thread)
{
    volatile char *byte = (char *)&thread->allocating;
    while (byte <= thread->error)
        *byte++ = 0;
    thread->errno_at = &errno;
}

struct thread *thread_claim(void)
{
    int32_t pid = (int32_t)sys2(SYS_getpid, 0, 0), known = 0;
    if (__atomic_compare_exchange_n(&process, &known, pid, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        known = pid;
    /* A vfork child claims for its parent's thread, whose id it cannot know: keep that for good. */
    int32_t tid = pid == known ? (int32_t)sys2(SYS_gettid, 0, 0) : -1;
    struct thread *self = take_free(tid);
    if (!self && pid == known) {
        free_the_dead(pid);
        self = take_free(tid);
    }
    if (!self && !(self = take_new(tid)))
        return &spare;
    clear(self);
    return this_thread = self;
}

bool thread_is_alone(void)
{
#if __GLIBC_PREREQ(2, 32)
    return __libc_single_threaded;
#else
    return false;
#endif
}

bool thread_sanitizer_is_present(void)
{
    extern void tsan_acquire(void *) __asm__("__tsan_acquire")
        __attribute__((weak, visibility("default")));
    return tsan_acquire;
}

void thread_after_fork(void)
{
    process = (int32_t)sys2(SYS_getpid, 0, 0);
    for (struct thread *t = thread_first(); t; t = thread_next(t)) {
        if (t == this_thread) {
            t->shown.tid = (int32_t)sys2(SYS_gettid, 0, 0);
        } else if (t->shown.tid) {
            clear(t);
            t->shown.tid = t == &spare ? -1 : 0;
        }
    }
    spare.errno_at = &spare_errno;
}
