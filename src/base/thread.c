#include "base/thread.h"

#include "base/debug.h"

#include <errno.h>

/* Each new thread asks the kernel about PROBES records, in rotation, before it takes a fresh one.
 * So a claim costs the same in any process, and dead threads hold only a fraction of the records.
 */
enum { POOL_RECORDS = 64, SPARE_RECORDS = 16, PROBES = 8 };

/* A record whose tid is negative is never taken back. KEPT is a borrowed one's. */
enum { KEPT = -1 };

/* The tid of a record that is claimed in a child in which our fork handler has not run. */
static int32_t kept_in_this_child(void)
{
    return KEPT - (int32_t)sys2(SYS_getpid, 0, 0);
}

__thread struct thread *this_thread __attribute__((tls_model("initial-exec")));
size_t inside_used;

static int32_t process;
static struct thread first_pool[POOL_RECORDS], spares[SPARE_RECORDS];
static struct thread *unused = first_pool; /* the rest of the newest pool, or NULL */
static struct thread *last_probed;

struct thread *thread_first(void)
{
    return (struct thread *)LOAD(debug_block.threads, SEQ_CST);
}

struct thread *thread_next(const struct thread *thread)
{
    return (struct thread *)thread->abi.next;
}

static void list(struct thread *thread)
{
    thread->abi.size = sizeof thread->abi;
    thread->abi.inside = thread->inside;
    thread->abi.next = LOAD(debug_block.threads, RELAXED);
    while (!CAS(debug_block.threads, &thread->abi.next, &thread->abi))
        ;
}

static bool is_spare(const struct thread *thread)
{
    return (uintptr_t)thread - (uintptr_t)spares < sizeof spares;
}

/* A `pid` of 0 takes only a record that is free already. */
static struct thread *take_used(int32_t pid, int32_t tid, size_t probes)
{
    struct thread *first = NULL, *t = LOAD(last_probed, ACQUIRE);
    for (; probes-- && (t = t && thread_next(t) ? thread_next(t) : thread_first()) != first;
         first = first ? first : t) {
        STORE(last_probed, t, RELEASE);
        int32_t owner = LOAD(t->abi.tid, RELAXED);
        bool dead = owner > 0 && pid && sys3(SYS_tgkill, pid, owner, 0) == -ESRCH;
        if (!is_spare(t) && (!owner || dead) && CAS(t->abi.tid, &owner, tid))
            return t;
    }
    return NULL;
}

static struct thread *take_unused(int32_t tid)
{
    struct thread *t = LOAD(unused, ACQUIRE), *none = NULL;
    while (t && !CAS(unused, &t, t->ends_pool || t == &first_pool[POOL_RECORDS - 1] ? NULL : t + 1))
        ;
    if (!t) {
        if (!(t = sys_map(sizeof first_pool)))
            return NULL;
        t[POOL_RECORDS - 1].ends_pool = true;
        CAS(unused, &none, t + 1); /* if another thread was quicker, the rest stays untouched */
    }
    t->abi.tid = tid;
    list(t);
    return t;
}

/* In a forked child, its owner was left behind in a way that ThreadSanitizer cannot see. */
RACY static void clear(struct thread *thread)
{
    volatile char *byte = (char *)(&thread->flight + 1);
    while (byte <= thread->error)
        *byte++ = 0;
    thread->errno_at = &errno;
    thread->generation++;
}

struct thread *thread_claim(void)
{
    int32_t pid = (int32_t)sys2(SYS_getpid, 0, 0), known = 0;
    /* A vfork child claims for its parent's thread, whose id it cannot know. */
    if (!CAS(process, &known, pid) && known != pid)
        pid = 0;
    int32_t tid = pid ? (int32_t)sys2(SYS_gettid, 0, 0) : kept_in_this_child();
    /* ThreadSanitizer cannot see that a thread's death comes before its record's next use. */
    struct thread *self = take_used(thread_sanitizer_is_present() ? 0 : pid, tid, PROBES);
    if (!self && !(self = take_unused(tid)) && !(self = take_used(pid, tid, SIZE_MAX)))
        return NULL;
    clear(self);
    return this_thread = self;
}

struct thread *thread_borrow(void)
{
    for (unsigned steps = 0;; sys_pause(&steps)) {
        for (struct thread *t = spares; t < spares + SPARE_RECORDS; t++) {
            if (!CAS(t->abi.tid, &(int32_t){0}, KEPT))
                continue;
            if (!t->abi.size)
                list(t);
            clear(t);
            return this_thread = t;
        }
    }
}

void thread_give_back(void)
{
    struct thread *self = this_thread;
    this_thread = NULL;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    STORE(self->abi.tid, 0, RELEASE);
}

bool thread_is_alone(void)
{
    /* It is weak so that one binary serves glibc before 2.32 too. */
    extern char single_threaded __asm__("__libc_single_threaded")
        __attribute__((weak, visibility("default")));
    return &single_threaded && single_threaded;
}

bool thread_sanitizer_is_present(void)
{
    extern void tsan_acquire(void *) __asm__("__tsan_acquire")
        __attribute__((weak, visibility("default")));
    return tsan_acquire;
}

bool thread_was_left_behind(const struct thread *thread)
{
    int32_t tid = LOAD(thread->abi.tid, ACQUIRE);
    return tid && thread != this_thread && (tid >= KEPT || tid != kept_in_this_child());
}

/* `process` changes last, since until then a new thread's record can be told from the others. */
void thread_after_fork(void)
{
    if (this_thread)
        STORE(this_thread->abi.tid, (int32_t)sys2(SYS_gettid, 0, 0), RELAXED);
    for (struct thread *t = thread_first(); t; t = thread_next(t)) {
        if (thread_was_left_behind(t)) {
            clear(t);
            STORE(t->abi.tid, 0, RELEASE);
        }
    }
    STORE(process, (int32_t)sys2(SYS_getpid, 0, 0), SEQ_CST);
}
