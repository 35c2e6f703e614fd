/* Whether a process's seccomp filters would kill it for a system call of ours. Both checks return
 * NULL, or a refusal that the caller frees. */
#ifndef AUDIT_ATTACH_SECCOMP_H
#define AUDIT_ATTACH_SECCOMP_H

#include "audit/attach/thread.h"

/* What the command was asked for. */
extern struct seccomp_order {
    bool is_trusted;   /* go ahead where the answer cannot be learned */
    bool writes_files; /* a plugin was given file= */
} seccomp_order;

/* What can be told without stopping a thread. */
char *seccomp_check_process(pid_t pid);

/* The rest, for a thread that has just been stopped. */
char *seccomp_check_stopped(struct thread *thread);

#endif
