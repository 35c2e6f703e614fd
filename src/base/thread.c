#include "base/thread.h"

#include "base/debug.h"

#include <errno.h>

/* Each new thread asks the kernel about PROBES records, in rotation, before it takes a fresh one.
 * So a claim costs the same in any process, and dead threads hold only a fraction of the records.
 */
enum { POOL_RECORDS = THREAD_STRIPES, SPARE_RECORDS = 16, PROBES = 8 };

/* The tid of a record that is borrowed, or whose thread's id is not known. It is never probed. */
enum { KEPT = -1 };

__thread struct thread *this_thread __attribute__((tls_model("initial-exec")));

static struct thread first_pool[POOL_RECORDS], spares[SPARE_RECORDS];
static struct thread *unused = first_pool; /* the rest of the newest pool, or NULL */
static struct thread *last_probed;
static bool has_second_libc;

/* In a child, one of the inherited records may be that of the thread that forked. So none is taken
 * back until that thread has shown itself, in this fork_generation. */
static uint32_t forker_found_in;

static struct thread *record_after(const struct thread *thread)
{
    return (struct thread *)(thread ? thread->abi.next : LOAD(debug_block.threads, SEQ_CST));
}

struct thread *thread_next(const struct thread *thread)
{
    uint32_t process = fork_generation();
    struct thread *next = record_after(thread);
    while (next && LOAD(next->process, SEQ_CST) != process)
        next = record_after(next);
    return next;
}

struct thread *thread_first(void)
{
    return thread_next(NULL);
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

/* Takes a record if it is free or was left behind or, unless `pid` is 0, if its thread is dead. */
static bool take(struct thread *thread, int32_t pid, int32_t tid)
{
    int32_t owner = LOAD(thread->abi.tid, SEQ_CST);
    uint32_t process = fork_generation();
    bool may_be_forkers = owner && LOAD(forker_found_in, SEQ_CST) != process;
    uint32_t used_in = LOAD(thread->process, SEQ_CST);
    bool vacant = used_in != process
                      ? !may_be_forkers && CAS(thread->process, &used_in, process)
                      : !owner || (owner > 0 && pid && sys3(SYS_tgkill, pid, owner, 0) == -ESRCH);
    return vacant && CAS(thread->abi.tid, &owner, tid);
}

static struct thread *take_used(int32_t pid, int32_t tid, size_t probes)
{
    struct thread *first = NULL, *t = LOAD(last_probed, ACQUIRE);
    for (; probes-- && (t = record_after(t) ? record_after(t) : record_after(NULL)) != first;
         first = first ? first : t) {
        STORE(last_probed, t, RELEASE);
        if (!is_spare(t) && take(t, pid, tid))
            return t;
    }
    return NULL;
}

static struct thread *take_unused(int32_t tid)
{
    static unsigned dealt;
    struct thread *t = LOAD(unused, ACQUIRE), *none = NULL;
    while (t && !CAS(unused, &t, t->ends_pool || t == &first_pool[POOL_RECORDS - 1] ? NULL : t + 1))
        ;
    if (!t) {
        if (!(t = sys_map_aside(sizeof first_pool)))
            return NULL;
        t[POOL_RECORDS - 1].ends_pool = true;
        CAS(unused, &none, t + 1); /* if another thread was quicker, the rest stays untouched */
    }
    t->abi.tid = tid;
    t->process = fork_generation();
    t->stripe = (uint8_t)((ADD(dealt, 1, RELAXED) - 1) % THREAD_STRIPES);
    list(t);
    return t;
}

/* In a forked child, its owner was left behind in a way that ThreadSanitizer cannot see. */
RACY static void clear(struct thread *thread)
{
    volatile char *byte = (char *)&thread->callbacks;
    while (byte <= thread->error)
        *byte++ = 0;
    thread->errno_at = &errno;
    thread->generation++;
}

/* The process's id, or 0 in a vfork child, which acts for a thread whose id it cannot know. */
static int32_t own_process_id(void)
{
    static uint64_t first_seen; /* a fork_generation above a process id */
    uint64_t known = LOAD(first_seen, SEQ_CST);
    uint64_t own = (uint64_t)fork_generation() << 32 | (uint64_t)sys2(SYS_getpid, 0, 0);
    if (known >> 32 != own >> 32)
        CAS(first_seen, &known, own);
    return LOAD(first_seen, SEQ_CST) == own ? (int32_t)own : 0;
}

struct thread *thread_claim(void)
{
    struct thread *self = this_thread;
    if (self && self->process == fork_generation()) /* the kernel keeps no fork_word */
        return self;
    int32_t pid = own_process_id(), tid = pid ? (int32_t)sys2(SYS_gettid, 0, 0) : KEPT;
    self = this_thread; /* a signal handler may have claimed one meanwhile */
    if (self) {
        STORE(self->abi.tid, tid, SEQ_CST);
        STORE(self->process, fork_generation(), SEQ_CST);
    }
    if (self || tid == pid)
        STORE(forker_found_in, fork_generation(), SEQ_CST);
    if (self)
        return self;
    /* ThreadSanitizer cannot see that a thread's death comes before its record's next use. */
    self = take_used(thread_sanitizer_is_present() ? 0 : pid, tid, PROBES);
    if (!self && !(self = take_unused(tid)) && !(self = take_used(pid, tid, SIZE_MAX)))
        return NULL;
    clear(self);
    return this_thread = self;
}

struct thread *thread_borrow(void)
{
    for (unsigned steps = 0;; sys_pause(&steps)) {
        for (struct thread *t = spares; t < spares + SPARE_RECORDS; t++) {
            if (!take(t, 0, KEPT))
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

void thread_end_lost_callbacks(struct thread *self)
{
    for (size_t i = 0; i < MAX_SUBSCRIPTIONS; i++)
        STORE(self->inside[i], 0, RELEASE);
    STORE(self->signature, NULL, RELEASE);
    self->callbacks = 0;
}

void thread_count_delivery(const struct thread *self)
{
    ADD(first_pool[self->stripe].abi.deliveries, 1, RELAXED);
}

uint64_t threads_deliveries(void)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < POOL_RECORDS; i++)
        sum += LOAD(first_pool[i].abi.deliveries, RELAXED);
    return sum;
}

void thread_note_second_libc(void)
{
    STORE(has_second_libc, true, RELAXED);
}

bool thread_is_alone(void)
{
    /* It is weak so that one binary serves glibc before 2.32 too. */
    extern char single_threaded __asm__("__libc_single_threaded")
        __attribute__((weak, visibility("default")));
    return &single_threaded && single_threaded && !LOAD(has_second_libc, RELAXED);
}

bool thread_sanitizer_is_present(void)
{
    extern void tsan_acquire(void *) __asm__("__tsan_acquire")
        __attribute__((weak, visibility("default")));
    return tsan_acquire;
}
