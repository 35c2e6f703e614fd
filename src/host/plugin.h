/* A loaded plugin. */
#ifndef HOST_PLUGIN_H
#define HOST_PLUGIN_H

#include "host/inspect.h"
#include "monitor/session/session.h"

#include <reltap/debug.h>
#include <stdatomic.h>

/* Whoever swaps a plugin's phase from RUNNING is the one to end it. So it gets exactly one of
 * `close`, `at_exit` and a final last call. */
enum phase { PHASE_OPENING, PHASE_RUNNING, PHASE_CLOSING, PHASE_EXITED };

struct reltap_plugin {
    reltap_debug_plugin abi; /* first, so that reltap_debug.plugins is also our list */
    /* `abi`'s state and detail are set from callbacks, so with no lock. A writer counts itself
     * in `begun` before and in `ended` after; a copy is whole if `ended` before it equals `begun`
     * after it. All sequentially consistent. */
    atomic_uint begun, ended;
    enum phase phase;
    uintptr_t serial;         /* no other load has it, though another may get this address */
    struct owned owned;       /* by the session that loaded it */
    struct owned preparation; /* for last calls, by its own session */
    bool prepared;
    bool has_typed_hook; /* which may use the pool and the redirection after `close` */
    reltap_pool *pool;   /* NULL until a service needs it */
    struct redirection *redirection;
    reltap_output *outputs; /* pushed with release order */
    struct plugin_file file;
    void *library;
    reltap_plugin_descriptor descriptor;
    reltap_host host;
    void *state;
};

#endif
