/* Warning of a hook on a name that no loaded object defines, which is most likely a mistake. */
#ifndef MONITOR_HOOKS_UNUSED_H
#define MONITOR_HOOKS_UNUSED_H

#include "monitor/hooks/hook.h"

/* A warning that is found under the locks, to be logged without them. */
struct unused_name {
    const char *name; /* NULL if there is nothing to say */
    reltap_session session;
};

/* Has a plugin's hook, just added, looked at when this process exits. Needs patcher_run. */
void unused_watch(const reltap_hook *hook);

/* Fills in the warning that is due for a hook, once for each name. Needs patcher_run. */
void unused_find(const reltap_hook *hook, struct unused_name *warning);

void unused_log(const struct unused_name *warning);

#endif
