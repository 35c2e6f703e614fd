/* The call stack of a stopped thread, from the unwind tables of its process's objects. */
#ifndef AUDIT_ATTACH_UNWIND_H
#define AUDIT_ATTACH_UNWIND_H

#include "audit/attach/cpu.h"
#include "audit/attach/target.h"

enum { FRAMES_MAX = 1024 };

struct call_stack {
    uint64_t places[FRAMES_MAX]; /* innermost first: the pc, then each return address */
    size_t depth;
};

/* An unwinder keeps the tables that it has parsed. The target must outlive it. */
struct unwinder;
struct unwinder *unwinder_open(struct target *target);
void unwinder_close(struct unwinder *unwinder);

/* The stack ends early at code that has neither tables nor a frame pointer. */
void unwind(struct unwinder *unwinder, const registers *from, struct call_stack *stack);

#endif
