/* What typed hooks and signature hooks share. */
#ifndef MONITOR_HOOKS_HOOK_H
#define MONITOR_HOOKS_HOOK_H

#include "monitor/session/session.h"
#include "patcher/chains/hooks.h"

struct reltap_hook {
    struct owned owned;
    struct hook hook;
    unsigned sources;
};

/* Puts in a hook whose `hook` is filled in, copying its strings. On success the session owns it,
 * and `end` must call hook_uninstall. */
int hook_install(reltap_session *session, reltap_hook *hook, void (*end)(struct owned *));
void hook_uninstall(reltap_hook *hook);

#endif
