/* Tidying up after a thread that leaves our frames without returning. Safe inside a release.
 *
 * glibc keeps a chain of cleanup buffers for each thread. longjmp, cancellation and pthread_exit
 * run those of the frames that they leave, innermost first, while the frames still exist. The
 * thread may have been stopped at any instruction, and the routine itself may be left in turn. So
 * a routine must be right however often it runs. */
#ifndef BASE_JUMP_GUARD_H
#define BASE_JUMP_GUARD_H

#include <pthread.h>
#include <stdbool.h>

/* It must be on the stack. */
typedef struct _pthread_cleanup_buffer jump_guard;

/* They are part of glibc's ABI, and its headers no longer declare them. */
#pragma GCC visibility push(default)
void jump_guard_push(jump_guard *guard, void (*routine)(void *),
                     void *argument) __asm__("_pthread_cleanup_push");
void jump_guard_pop(jump_guard *guard, int run) __asm__("_pthread_cleanup_pop");
#pragma GCC visibility pop

static inline void jump_guard_ignore(void *unused)
{
}

/* The calling thread's, or NULL. */
static inline jump_guard *jump_guard_innermost(void)
{
    jump_guard probe;
    jump_guard_push(&probe, jump_guard_ignore, NULL);
    jump_guard_pop(&probe, false);
    return probe.__prev;
}

/* longjmp empties the chain and runs nothing if it leaves a signal stack that lies inside the
 * thread's own stack. This shows afterwards that no earlier guard still stands. */
static inline bool jump_guard_is_outermost(const jump_guard *guard)
{
    return !guard->__prev;
}

#endif
