/* Tests that each get a process, and the threads and objects that they use. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include "support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Long enough that only a hang reaches it, even on a loaded emulator. */
enum { PATIENCE_SECONDS = 40 };

/* An entry for a table of tests: `void test(void)` runs in a child, where patches, preloaded state
 * and crashes touch no other test. */
#define isolated(test) ((struct CMUnitTest){#test, run_isolated, NULL, NULL, (void *)(test)})
void run_isolated(void **state);

/* Skips an isolated test. */
__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

/* Runs `body` in a forked child and fails unless it returns. */
void in_fork(void (*body)(void));

/* Runs `body` in a forked child, whose main thread then exits. Fails unless the child ends. */
void assert_ends_with_last_thread(void (*body)(void));

/* These fail the test rather than return NULL. */
void *load(const char *path, int flags);
void *find(void *handle, const char *name);
void unload(void *handle);
bool is_loaded(const char *path);

/* Loads releaser.c, and has its constructor unmap the range. */
void load_and_unmap(void *address, size_t length);

/* Loads cxx.cc, or skips the test if there was no C++ compiler. */
void *load_cxx(void);

pthread_t spawn(void *(*body)(void *), void *argument);
void *join(pthread_t thread);

/* Returns once the counter has reached `value`. It reaches no cancellation point. */
void await(const atomic_int *counter, int value);

/* Returns once another thread has added `steps` to the counter. */
void await_progress(const atomic_int *counter, int steps);

/* Gives other threads time to do what they should not. Nothing may rely on its being enough. */
void linger(void);

#endif
