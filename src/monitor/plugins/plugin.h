/* A loaded plugin. */
#ifndef MONITOR_PLUGINS_PLUGIN_H
#define MONITOR_PLUGINS_PLUGIN_H

#include "monitor/plugins/inspect.h"
#include "monitor/session/session.h"

#include <reltap/debug.h>
#include <stdatomic.h>

/* Whoever moves a plugin out of RUNNING, under the patcher's lock, is the one to end it. So
 * exactly one of `close` and `at_exit` is called. */
enum phase { PHASE_OPENING, PHASE_RUNNING, PHASE_CLOSING, PHASE_EXITED };

struct reltap_plugin {
    reltap_debug_plugin shown; /* first, so that reltap_debug.plugins is also our list */
    /* `shown`'s state and detail are set from callbacks, so with no lock. A writer counts itself
     * in `begun` before and in `ended` after; a copy is whole if `ended` before it equals `begun`
     * after it. All sequentially consistent. */
    atomic_uint begun, ended;
    enum phase phase;
    struct owned owned; /* by the session that loaded it */
    struct candidate file;
    void *library;
    reltap_plugin_descriptor descriptor;
    reltap_host host;
    void *state;
};

/* reltap_host's `query`. */
const void *find_service(const char *name);

#endif
