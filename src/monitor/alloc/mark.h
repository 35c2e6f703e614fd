/* The mark that a thread is inside the allocator, so that the calls nested in one raise no event.
 * A guard takes it off when a jump leaves the call. */
#ifndef MONITOR_ALLOC_MARK_H
#define MONITOR_ALLOC_MARK_H

#include "base/jump_guard.h"
#include "base/thread.h"

/* The routine of a guard around a call of the allocator. */
void mark_abandon(void *thread);

/* Whether a jump that ran no guard has left the mark behind. If so, this takes it off. */
NOINLINE bool mark_is_lost(struct thread *self);

static inline void mark_inside(struct thread *self, jump_guard *guard)
{
    jump_guard_push(guard, mark_abandon, self);
    self->allocating = IN_ALLOCATOR;
}

static inline void mark_outside(struct thread *self, jump_guard *guard)
{
    self->allocating = 0;
    jump_guard_pop(guard, false);
}

static inline bool is_inside(struct thread *self)
{
    return unlikely(self->allocating) && !mark_is_lost(self);
}

#endif
