/* Starting a subject, and running patch-audit on it. */
#ifndef TESTS_ATTACH_RIG_H
#define TESTS_ATTACH_RIG_H

#include <sys/types.h>

#include "support/support.h"

#define SUBJECT PROGRAM("attach_subject")

/* The one that was started last. */
extern pid_t subject;

/* A group set-up: moves to the scratch folder. */
int enter_scratch(void **state);

/* Starts a shell command, which must exec a program that prints "ready", and waits for that. */
void start_command(const char *command);

/* Starts attach_subject in one of its modes. */
void start_subject(const char *mode);

/* Waits until the subject sleeps in a system call, with nobody tracing it. */
void await_sleep(void);

/* Waits until the subject's main thread sleeps in the read that is its own work. */
void await_own_read(void);

/* Waits until the subject has gone to sleep a few more times. */
void await_rounds(void);

/* Ends the subject with SIGUSR1, or only waits for it, and checks that it noticed nothing. Both
 * return what it printed after "ready", standard error included. */
const char *finish_subject(void);
const char *await_subject(void);

/* A tear-down: kills the subject, if it is still there. */
int kill_subject(void **state);

/* Runs "patch-audit ARGUMENTS SUBJECT" and checks its exit status. */
struct outcome audit(int status, const char *arguments);

/* Checks for one line with both texts, and that nothing was loaded. */
void check_refusal(struct outcome outcome, const char *cause, const char *remedy);

#define UNPRIVILEGED "setpriv --bounding-set=-all --inh-caps=-all "

/* Whether the subject maps a file whose path holds `name`. */
bool subject_maps(const char *name);

#define attach_test(function) cmocka_unit_test_teardown(function, kill_subject)

#endif
