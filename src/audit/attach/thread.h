/* Stopping one thread of another process, making it call a function, and letting it go on as if
 * nothing had happened.
 *
 * The function returns to an rt_sigreturn, and a signal frame on the thread's stack holds all its
 * registers. We catch that system call and restore the thread ourselves, which keeps more: the
 * deadline of a sleep, and the EINTR that a signal should cause. But if we die first, the thread
 * restores itself. Every write to it is ordered so that this holds before and after. */
#ifndef AUDIT_ATTACH_THREAD_H
#define AUDIT_ATTACH_THREAD_H

#include "audit/attach/cpu.h"

/* What /proc says of a thread. */
struct thread_status {
    char state;       /* the letter in ps; 0 if the thread is gone */
    bool ours;        /* reltap started it */
    bool is_admin;    /* it has CAP_SYS_ADMIN */
    unsigned seccomp; /* its mode */
    unsigned filters; /* how many; 0 before Linux 5.9 */
    pid_t tracer;     /* or 0 */
    pid_t inner_id;   /* in its own pid namespace */
    uint64_t caught_signals, pending_signals;
};
struct thread_status thread_read_status(pid_t id);
struct blocking_call thread_read_call(pid_t id);

struct thread {
    pid_t id;
    int signal; /* the one that stopped it before we could, and which it is still owed */
    enum interruption interruption;
    struct blocking_call call; /* the one that was interrupted */
    bool keeps_deadline;

    /* How it is to go on. */
    registers general;
    struct vector_state vectors;
    uint64_t mask;

    /* Set once it is borrowed. */
    uint64_t sigreturn;
    uint64_t data;                 /* the address of the caller's space on its stack */
    uint64_t frame;                /* the stack pointer for rt_sigreturn */
    bool changed;                  /* it has begun a call */
    struct blocking_call stuck_in; /* after CALL_STUCK */
};

/* Returns 0, or an errno: ESRCH if it is gone, ETIMEDOUT if it would not stop, or ptrace's. */
int thread_stop(struct thread *thread, pid_t id);

/* Readies a stopped thread for calls, with `data_size` bytes for their arguments. `sigreturn` is
 * the address of attach_cpu.sigreturn in its process. False if this is not the moment. */
bool thread_borrow(struct thread *thread, uint64_t sigreturn, size_t data_size);

enum call_end {
    CALL_RETURNED,
    CALL_STUCK, /* still under way, but stopped: let it continue, or release the thread */
    CALL_CRASHED,
    CALL_LOST /* the thread is gone, or does not stop */
};

/* Both return when the call has, or has slept for two seconds. Its result is not to be had: on
 * x86-64 the way to rt_sigreturn overwrites it. */
enum call_end thread_call(struct thread *thread, uint64_t function, uint64_t first,
                          uint64_t second);
enum call_end thread_continue_call(struct thread *thread);

/* Has a stopped thread make its timed wait anew, where the kernel would go on with the old one. */
void thread_avoid_restart_syscall(struct thread *thread);

/* Lets a stopped thread go on from where thread_stop found it, and stops tracing it. */
void thread_release(struct thread *thread);

/* Stops tracing a thread whose call is stuck. It restores itself if the call ever returns. */
void thread_leave(struct thread *thread);

#endif
