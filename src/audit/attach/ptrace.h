/* Reading and writing a thread that we trace, and waiting for it. */
#ifndef AUDIT_ATTACH_PTRACE_H
#define AUDIT_ATTACH_PTRACE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* These move the register set `type`, an NT_ number. Reading returns its size, or 0. */
size_t regset_read(pid_t thread, int type, void *to, size_t capacity);
bool regset_write(pid_t thread, int type, const void *from, size_t size);

bool tracee_read(pid_t thread, uint64_t address, void *to, size_t size);
bool tracee_write(pid_t thread, uint64_t address, const void *from, size_t size);

/* `mask` is as the kernel has it: see signal_bit. */
bool tracee_set_mask(pid_t thread, uint64_t mask);

enum stop {
    STOP_NONE, /* the deadline passed */
    STOP_GONE,
    STOP_HELD,   /* by PTRACE_INTERRUPT, or because its whole process has been stopped */
    STOP_SIGNAL, /* before a signal is delivered */
    STOP_CALL    /* on entering or leaving a system call */
};

/* Waits for the thread's next stop. `signal` gets the one to pass on, or 0. The caller must have
 * SIGCHLD blocked. */
enum stop tracee_wait(pid_t thread, double deadline, int *signal);

/* The clock of the deadlines. */
double seconds_now(void);

#endif
