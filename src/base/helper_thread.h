/* Threads of ours inside someone else's program. */
#ifndef BASE_HELPER_THREAD_H
#define BASE_HELPER_THREAD_H

#include <pthread.h>

/* Starts a joinable thread on which none of the program's signals can land. `name` starts with
 * "reltap/" and has at most 15 characters. Returns 0 or a negative errno. */
int helper_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Whether only such threads are left, so that they must end for the process to. */
int program_has_ended(void);

#endif
