/* Adding and removing hooks. Needs patcher_locked. Changes reach the slots at the next
 * patcher_commit. */
#ifndef PATCHER_CHAINS_HOOKS_H
#define PATCHER_CHAINS_HOOKS_H

#include "patcher/chains/symbols.h"

/* Users' priorities are 32 bits wide. Ours lie outside them: first, to see the real caller, or
 * last, to see the real arguments. */
#define PRIORITY_FIRST (-(1LL << 32))
#define PRIORITY_LAST (1LL << 32)

/* The fields of one of the library's own hooks that runs last, and that dlsym does not show. */
#define BUILT_IN_HOOK(hook_function, hook_words)                         \
    .function = (reltap_function)(hook_function), .words = (hook_words), \
    .priority = PRIORITY_LAST, .flags = HOOK_UNLISTED, .owner = "reltap"

/* Adds or removes a hook; asking for what is so already does nothing. Removing cannot fail. */
int hook_set(struct hook *hook, bool wanted);

/* For a child that was forked in the middle of another thread's change. Every list in this folder
 * is whole after each store, so a hook that was half added or half removed just ends up added. */
void chains_mend(void);

#endif
