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

/* A record's bit in `used` is changed only by whoever has swapped its tid in. It is set, in
 * sequential consistency, before a thread first uses the record. */
struct thread_pool {
    uint64_t used;
    uint32_t dealt;
    struct thread_pool *older;
    struct thread records[POOL_RECORDS];
};

static struct thread_pool first_pool, spares, *newest = &first_pool;
static struct thread *last_probed;
static bool has_second_libc;

/* In a child, one of the inherited records may be that of the thread that forked. So none is taken
 * back until that thread has shown itself, in this fork_generation. */
static uint32_t forker_found_in;

static struct thread *record_after(const struct thread *thread)
{
    return (struct thread *)(thread ? thread->abi.next : LOAD(debug_block.threads, SEQ_CST));
}

static void list(struct thread *thread, struct thread_pool *pool)
{
    thread->pool = pool;
    thread->stripe = (uint8_t)(thread - pool->records);
    thread->abi.size = sizeof thread->abi;
    thread->abi.inside = thread->inside;
    thread->abi.next = LOAD(debug_block.threads, RELAXED);
    while (!CAS(debug_block.threads, &thread->abi.next, &thread->abi))
        ;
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
        if (t->pool != &spares && take(t, pid, tid))
            return t;
    }
    return NULL;
}

static struct thread *take_unused(int32_t tid)
{
    struct thread_pool *pool = LOAD(newest, ACQUIRE);
    uint32_t index;
    while ((index = ADD(pool->dealt, 1, RELAXED) - 1) >= POOL_RECORDS) {
        struct thread_pool *fresh = sys_map_aside(sizeof *fresh);
        if (!fresh)
            return NULL;
        fresh->older = pool;
        if (CAS(newest, &pool, fresh))
            pool = fresh;
        else
            sys_unmap(fresh, sizeof *fresh);
    }
    struct thread *t = &pool->records[index];
    t->abi.tid = tid;
    t->process = fork_generation();
    list(t, pool);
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

static void start_using(struct thread *thread)
{
    clear(thread);
    __atomic_or_fetch(&thread->pool->used, UINT64_C(1) << thread->stripe, __ATOMIC_SEQ_CST);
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
    start_using(self);
    return this_thread = self;
}

struct thread *thread_borrow(void)
{
    for (unsigned steps = 0;; sys_pause(&steps)) {
        for (struct thread *t = spares.records; t < spares.records + SPARE_RECORDS; t++) {
            if (!take(t, 0, KEPT))
                continue;
            if (!t->abi.size)
                list(t, &spares);
            start_using(t);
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

/* The first record in use, from those that `among` picks out of `pool` on through the older pools.
 */
static struct thread *next_used(struct thread_pool *pool, uint64_t among)
{
    uint32_t process = fork_generation();
    for (; pool; pool = pool == &first_pool ? &spares : pool->older, among = UINT64_MAX) {
        for (uint64_t set = LOAD(pool->used, SEQ_CST) & among; set; set &= set - 1) {
            struct thread *t = &pool->records[__builtin_ctzll(set)];
            if (LOAD(t->process, SEQ_CST) == process)
                return t;
        }
    }
    return NULL;
}

struct thread *thread_next(const struct thread *thread)
{
    return next_used(thread->pool, ~UINT64_C(1) << thread->stripe);
}

static void free_if_gone(struct thread *thread, int32_t pid)
{
    if (!take(thread, pid, KEPT))
        return;
    thread_end_lost_callbacks(thread); /* another walk may be waiting for those that a fork cut */
    __atomic_and_fetch(&thread->pool->used, ~(UINT64_C(1) << thread->stripe), __ATOMIC_SEQ_CST);
    STORE(thread->abi.tid, 0, RELEASE);
}

struct thread *thread_first(void)
{
    struct thread_pool *pool = LOAD(newest, SEQ_CST);
    bool may_ask = !LOAD(sys_sandboxed, RELAXED) && !thread_sanitizer_is_present();
    int32_t pid = pool != &first_pool && may_ask ? own_process_id() : 0;
    for (; pid && pool != &first_pool; pool = pool->older)
        for (uint64_t set = LOAD(pool->used, SEQ_CST); set; set &= set - 1)
            free_if_gone(&pool->records[__builtin_ctzll(set)], pid);
    return next_used(LOAD(newest, SEQ_CST), UINT64_MAX);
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
    ADD(first_pool.records[self->stripe].abi.deliveries, 1, RELAXED);
}

uint64_t threads_deliveries(void)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < POOL_RECORDS; i++)
        sum += LOAD(first_pool.records[i].abi.deliveries, RELAXED);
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
