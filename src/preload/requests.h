/* What libreltap-preload.so calls in the library beside it, which links libreltap. */
#ifndef PRELOAD_REQUESTS_H
#define PRELOAD_REQUESTS_H

#include <reltap/base.h>

#define STARTUP_LIBRARY "libreltap-startup.so"

/* Loads the plugins of RELTAP_PLUGINS that are still waiting and have no needs but those in `met`,
 * a set of reltap_plugin_need bits. Calls must not overlap. */
RELTAP_API void reltap_load_requested(uint32_t met);

#endif
