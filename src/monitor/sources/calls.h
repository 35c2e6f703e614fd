/* What each memory system call releases and maps. Safe inside a release. */
#ifndef MONITOR_SOURCES_CALLS_H
#define MONITOR_SOURCES_CALLS_H

#include "monitor/sources/call.h"

/* Announces what the call is about to release. Ignores a call that releases nothing. */
void call_before(struct call *call);

/* Whether the call failed only because of us, and is to be made again. */
bool call_again(struct call *call, long result);

/* Makes the late reports that are owed, and announces what the call mapped. In both, `result` is as
 * the kernel gives it. */
void call_after(struct call *call, long result);

#endif
