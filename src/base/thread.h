/* What the library keeps for each thread.
 *
 * A release can come after a thread's key destructors, dynamic TLS allocates, and static TLS is
 * scarce. So TLS holds one pointer, into a pool that is never unmapped. A record is taken back
 * only when the kernel says that its thread is gone, or a fork has left it behind. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include "base/fork.h"
#include "base/trail.h"

#include <reltap/debug.h>

enum { MAX_SUBSCRIPTIONS = 64 };

/* What would cost too much to keep for every thread that there has been is kept for each stripe. */
enum { THREAD_STRIPES = 64 };

/* What `operator new` tells the malloc that it may go on to call. */
struct pending_new {
    const void *caller; /* NULL when there is none */
    size_t size, slack;
    const void *reported;
};

enum {
    IN_ALLOCATOR = 1, /* or in an allocation callback */
    IN_OWN_CALLS = 2  /* the library is allocating for itself */
};

/* Only its thread writes a record, signal handlers included. */
struct thread {
    _Alignas(64) reltap_debug_thread abi; /* tid is 0 while the record is free */
    int *errno_at;
    uint32_t generation; /* rises each time that the record passes to a thread */
    uint32_t process;    /* the fork_generation in which its thread last used it */
    struct thread_pool *pool;
    uint8_t stripe;  /* its place in the pool */
    uint64_t random; /* the last number that it drew, which passes on too */
    void *storage;   /* the plugins' per-thread storage, which passes on with the record */

    /* The rest starts as zero for each thread. */
    uint32_t callbacks; /* the sum of `inside` */
    bool releasing;
    uint8_t allocating; /* while any of these bits is set, allocations raise no event */
    struct pending_new new;
    const void *deleting;

    /* A page of our own that the thread is releasing, and the only subscription that may hear so.
     */
    uintptr_t scratch_page;
    uint64_t scratch_audience;

    long reported[3]; /* the number and two arguments of a call that its site need not report */
    const void *signature; /* the signature hook whose callback is running */
    struct job *job;       /* waiting for the loader's lock */

    uint32_t inside[MAX_SUBSCRIPTIONS];
    char error[512];
    struct trail exact_calls, handovers; /* for patcher/chains/{exact,foreign}.c */
};

INTERNAL __thread struct thread *this_thread __attribute__((tls_model("initial-exec")));

/* The rest of thread_self. */
COLD struct thread *thread_claim(void);

/* The calling thread's record, or NULL if it has none and memory has run out. Safe inside a
 * release. */
static inline struct thread *thread_self(void)
{
    struct thread *self = this_thread;
    return likely(self && self->process == LOAD(*fork_word(), RELAXED)) ? self : thread_claim();
}

/* For work that cannot be refused when thread_self gives NULL: makes one of a few spare records
 * the thread's own until thread_give_back, waiting for one if need be. */
struct thread *thread_borrow(void);
void thread_give_back(void);

/* Sets IN_OWN_CALLS, and returns what to give own_calls_end. `self` may be NULL. */
static inline uint8_t own_calls_begin(struct thread *self)
{
    uint8_t was = self ? self->allocating : 0;
    if (self)
        self->allocating |= IN_OWN_CALLS;
    return was;
}

static inline void own_calls_end(struct thread *self, uint8_t was)
{
    if (self)
        self->allocating = was;
}

/* Every record that a thread of this process may be using. Needs no lock. Once there have been many
 * threads, the first call frees the records of those that are gone, so later walks pass them by. */
struct thread *thread_first(void);
struct thread *thread_next(const struct thread *thread);

static inline bool thread_in_callback(const struct thread *self)
{
    return self->callbacks || self->signature;
}

/* Leaves every callback, once the lack of any guard has shown that a jump has left them. */
void thread_end_lost_callbacks(struct thread *self);

/* The count of events that have been delivered. */
void thread_count_delivery(const struct thread *self);
uint64_t threads_deliveries(void);

/* Whether the process has never had a second thread. It is taken to have had one from the time that
 * a second libc is noted, since each libc knows only of the threads that it has started. */
bool thread_is_alone(void);
void thread_note_second_libc(void);

/* Under it, instrumented code crashes in a thread that libc is still starting or already ending. */
bool thread_sanitizer_is_present(void);

#endif
