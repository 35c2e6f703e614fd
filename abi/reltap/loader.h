/* Loading plugins into a session. */
#ifndef RELTAP_LOADER_H
#define RELTAP_LOADER_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_plugin reltap_plugin;

/* `spec` is "NAME[:key=value,...]". A NAME with a slash is a file; any other is looked for along
 * RELTAP_PLUGIN_PATH and then beside the library. The ABI version and the options are checked
 * before any of the plugin's code runs. `plugin` may be NULL. */
RELTAP_API int reltap_load_plugin(reltap_session *session, const char *spec,
                                  reltap_plugin **plugin);

/* Closes the plugin and ends whatever it left behind. */
RELTAP_API int reltap_unload_plugin(reltap_plugin *plugin);

enum reltap_plugin_state {
    RELTAP_PLUGIN_WAITING = 1, /* for something to work on, such as a library not yet loaded */
    RELTAP_PLUGIN_READY = 2,   /* offered to its user, who has yet to take it up */
    RELTAP_PLUGIN_ACTIVE = 3,  /* in use; also the state of a plugin that never says */
    RELTAP_PLUGIN_DECLINED = 4 /* standing aside, for the reason in `detail` */
};

typedef struct reltap_plugin_status {
    uint32_t size;
    uint32_t state; /* reltap_plugin_state */
    char detail[256];
} reltap_plugin_status;

RELTAP_API int reltap_get_plugin_status(reltap_plugin *plugin, reltap_plugin_status *status);

#ifdef __cplusplus
}
#endif
#endif
