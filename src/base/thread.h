/* What the library keeps for each thread.
 *
 * A release can come after a thread's key destructors, dynamic TLS allocates, and static TLS is
 * scarce. So TLS holds one pointer, into a pool that is never unmapped. A record is taken back
 * only when the kernel says that its thread is gone. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include "base/sys.h"
#include "base/trail.h"

#include <reltap/debug.h>

enum { MAX_SUBSCRIPTIONS = 64 };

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
    bool ends_pool;      /* the next record in memory is not one */
    void *storage;       /* the plugins' per-thread storage, which passes on with the record */
    size_t flight; /* the offset in the table of flights at which it last published a release */

    /* The rest starts as zero for each thread. */
    uint8_t allocating; /* while any of these bits is set, allocations raise no event */
    struct pending_new new;
    const void *deleting;

    long reported[3]; /* the number and two arguments of a call that its site need not report */
    const void *signature; /* the signature hook whose callback is running */
    struct job *job;       /* waiting for the loader's lock */

    uint32_t inside[MAX_SUBSCRIPTIONS];
    char error[512];
    struct trail exact_calls, handovers; /* for patcher/chains/{exact,foreign}.c */
};

INTERNAL __thread struct thread *this_thread __attribute__((tls_model("initial-exec")));

struct thread *thread_claim(void);

/* The calling thread's record, or NULL if it has none and memory has run out. Safe inside a
 * release. */
static inline struct thread *thread_self(void)
{
    struct thread *self = this_thread;
    return likely(self) ? self : thread_claim();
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

/* Every record there is, free ones too. Needs no lock. */
struct thread *thread_first(void);
struct thread *thread_next(const struct thread *thread);

/* How much of `inside` any subscription has ever used. It rises before the first delivery. */
INTERNAL size_t inside_used;

static inline bool thread_in_callback(const struct thread *self)
{
    for (size_t i = LOAD(inside_used, RELAXED); i > 0; i--)
        if (unlikely(self->inside[i - 1]))
            return true;
    return self->signature;
}

/* Whether the process has never had a second thread. */
bool thread_is_alone(void);

/* Under it, instrumented code crashes in a thread that libc is still starting or already ending. */
bool thread_sanitizer_is_present(void);

/* In the child of a fork, before thread_after_fork: whether a record is that of a thread that did
 * not come along. An earlier fork handler may have started new threads already. */
bool thread_was_left_behind(const struct thread *thread);

/* Frees the records of the threads that were left behind. */
void thread_after_fork(void);

#endif
