/* What typed hooks and signature hooks share. */
#ifndef MONITOR_HOOKS_HOOK_H
#define MONITOR_HOOKS_HOOK_H

#include "monitor/session/session.h"
#include "patcher/chains/hooks.h"

struct reltap_hook {
    struct owned owned;
    const reltap_session *session;
    struct hook hook;    /* on the name that was asked for */
    struct hook *others; /* on its aliases, or to keep the loader out of it */
    size_t other_count;
};

/* Puts in a hook whose `hook` is filled in, copying its strings. `flags` are reltap_hook_flag bits.
 * On success the session owns it, and `end` must call hook_uninstall. */
int hook_install(reltap_session *session, reltap_hook *hook, uint64_t flags,
                 void (*end)(struct owned *));
void hook_uninstall(reltap_hook *hook);

#endif
