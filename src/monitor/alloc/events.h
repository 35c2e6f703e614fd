/* ALLOCATE and FREE events. */
#ifndef MONITOR_ALLOC_EVENTS_H
#define MONITOR_ALLOC_EVENTS_H

#include "patcher/objects/objects.h"

/* Hooks the allocator if anyone listens, and else unhooks it. Needs patcher_run, and takes effect
 * at the next patcher_commit. */
int allocation_events_set(void);

/* Which allocations raise no events, and why, or NULL if all do. Needs patcher_run. */
const char *allocation_events_shortfall(void);

/* Whether an object has operators new and delete that samplers would miss without hooks. */
bool allocation_events_need_update(const struct object *object);

/* RELTAP_FLAG_FOR_HEAP if this thread is inside a hooked allocator, or else 0. Safe inside a
 * release. */
uint32_t allocation_map_flags(void);

#endif
