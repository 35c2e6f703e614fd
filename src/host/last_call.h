/* Calling plugins where malloc and stdio may not be safe: as the process ends by _exit, quick_exit,
 * exec or a signal, and on the signal that asks for a report. */
#ifndef HOST_LAST_CALL_H
#define HOST_LAST_CALL_H

#include "host/plugin.h"

/* Puts in the hooks and the signal handlers that a plugin's last call needs, until its session
 * ends. */
int last_call_prepare(reltap_plugin *plugin);

/* For a plugin that has an output: unless the user has chosen otherwise, its last call comes on the
 * signals by which people stop a program too. */
int last_call_when_stopped(reltap_plugin *plugin);

/* Makes a last call after which the process goes on, unless another is being made. Safe inside a
 * release. */
bool last_call_now(reltap_plugin *plugin, uint32_t occasion);

/* The occasion of the last call that this thread is making, or 0. */
uint32_t last_call_occasion(void);

/* Returns once any last call that another thread had begun is over. */
void last_call_wait(void);

/* A thread that is about to end the process would have done so already but for its last calls, so
 * no other may end it first, with another status. If there is one, this waits to be killed, and
 * returns true only if that does not happen. */
bool last_call_give_way(void);

/* The last call for exit(), of a plugin that the caller has moved to PHASE_EXITED. */
void last_call_at_exit(reltap_plugin *plugin);

#endif
