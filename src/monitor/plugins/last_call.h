/* Calling plugins where malloc and stdio may not be safe: as the process ends by _exit, quick_exit,
 * exec or a signal, and on the signal that asks for a report. */
#ifndef MONITOR_PLUGINS_LAST_CALL_H
#define MONITOR_PLUGINS_LAST_CALL_H

#include "monitor/plugins/plugin.h"

/* Puts in the hooks and the signal handlers that a plugin's last call needs, until its session
 * ends. */
int last_call_prepare(reltap_plugin *plugin);

/* Returns once any last call that another thread had begun is over. */
void last_call_wait(void);

/* The last call for exit(), of a plugin that the caller has moved to PHASE_EXITED. */
void last_call_at_exit(reltap_plugin *plugin);

#endif
