/* Standing in for SIG_DFL, on the signals that the user has asked a plugin to hear.
 *
 * The program is not to know. A signal that it handles or ignores stays its own, it is told SIG_DFL
 * when it asks what the handler was, and the stand-in comes back with SIG_DFL, whether the program
 * sets that or the kernel does for a handler with SA_RESETHAND. */
#ifndef HOST_SIGNALS_H
#define HOST_SIGNALS_H

#include <stdbool.h>
#include <stdint.h>

/* Runs in a signal handler. If `fatal`, the process dies of the signal once it returns. */
typedef void signal_listener(int signal, bool fatal);

/* The signals that end a process by default and can be caught, as signal_bit bits. */
uint64_t signals_fatal(void);

/* Stands in on just these two sets. One in `reports` does not end the process. It needs
 * patcher_run, and a commit afterwards. */
int signals_update(uint64_t fatal, uint64_t reports, signal_listener *listener);

bool signals_is_ours(int signal);

#endif
