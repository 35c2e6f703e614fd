/* Ways of using reltap, each from open to close, that must hold whatever resource is refused. Any
 * call may fail, with a message. What succeeded must work, and no release is lost in silence. */
#ifndef TESTS_FAULTS_USES_H
#define TESTS_FAULTS_USES_H

#include "harness/listener.h"

struct use {
    const char *name, *sources;
    void (*body)(reltap_session *session);
};

enum { USES = 14 };
extern const struct use uses[USES];

/* `hardship` is called with true before each stretch in which reltap runs, and with false after it.
 * With NULL, every call must succeed. */
void run_use(const struct use *use, void (*hardship)(bool on));

/* Runs `trial` in a child process, and returns its wait status. A hang ends it with SIGALRM. */
int run_trial(void (*trial)(const struct use *use), const struct use *use);

#endif
