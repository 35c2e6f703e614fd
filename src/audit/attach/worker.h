/* The process that does the tracing. It has a session and a name of its own and takes no signal, so
 * whatever ends patch-audit, the worker lives to put the target back as it was. */
#ifndef AUDIT_ATTACH_WORKER_H
#define AUDIT_ATTACH_WORKER_H

#include <stdbool.h>

/* Returns in the worker alone. The calling process waits for it, and exits with its status. */
void worker_start(void);

/* Waits up to `seconds` for patch-audit to be interrupted or killed, and says whether it was. */
bool worker_is_dismissed(double seconds);

#endif
