/* The process to be attached to: where its libc and the agent are, and whether it may be touched.
 */
#ifndef AUDIT_ATTACH_TARGET_H
#define AUDIT_ATTACH_TARGET_H

#include "audit/attach/allocator.h"
#include "audit/pid/loaded.h"

struct target {
    struct process process;
    struct loaded loaded;
    const struct object *libc, *loader;
    const struct object *allocator;           /* the first to define malloc */
    struct allocator_code linked_in;          /* if that is the program */
    uint64_t sigreturn;                       /* the address of attach_cpu.sigreturn */
    uint64_t mailbox;                         /* the agent's, or 0 if that is not loaded */
    uint64_t loader_state, loader_state_size; /* _rtld_global, which holds the loader's locks */
};

/* Returns NULL, or why the process cannot be attached to and what to do about it, which the caller
 * frees. Close the target either way. */
char *target_open(struct target *target, pid_t pid);
void target_close(struct target *target);

/* NULL if the process can reach a file of ours under the same path, or else a refusal as above. */
char *target_lacks(const struct target *target, const char *path);

/* Whether the thread that the process knows as `inner_id` holds a lock of the loader's. */
bool target_loader_is_held_by(struct target *target, pid_t inner_id);

/* The address of one thread's copy of a thread-local variable of libc's, or 0. */
uint64_t target_thread_local(struct target *target, const char *name, uint64_t thread_pointer);

#endif
