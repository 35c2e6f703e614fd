/* The restrictions of a hardened process. */
#ifndef TESTS_DENIAL_H
#define TESTS_DENIAL_H

#include <stdbool.h>

enum { DENY_CODE = 1 << 0, DENY_USERFAULTFD = 1 << 1, DENY_MEMBARRIER = 1 << 2 };

/* Imposes them on this process for good, or exits as skipped if the kernel cannot. */
void deny(unsigned denials);

/* Gives one system call a SECCOMP_RET_ action, in the same way. */
void filter_system_call(unsigned number, unsigned action);

bool have_userfaultfd(void);

/* Whether some userfaultfd has registered the page. */
bool is_under_userfaultfd(const void *address);

#endif
