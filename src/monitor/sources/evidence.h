/* Evidence that this process releases memory in a way that only the kernel source can hear. */
#ifndef MONITOR_SOURCES_EVIDENCE_H
#define MONITOR_SOURCES_EVIDENCE_H

#include "patcher/objects/objects.h"

/* Looks again, and returns the evidence as a sentence that lasts until the next call, or NULL.
 * Needs the patcher's lock. */
const char *evidence_find(void);

/* Whether an object that has just been loaded may add to it. */
bool evidence_lies_in(const struct object *object);

/* Whether the last look found code that makes memory calls unheard. Needs no lock. */
bool inline_calls_escape(void);

#endif
