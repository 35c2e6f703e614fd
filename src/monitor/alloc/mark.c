#include "monitor/alloc/mark.h"

void mark_abandon(void *thread)
{
    struct thread *self = thread;
    self->allocating = 0;
    self->deleting = NULL;
}

bool mark_is_lost(struct thread *self)
{
    if (self->allocating != IN_ALLOCATOR || jump_guard_innermost())
        return false;
    mark_abandon(self);
    thread_end_lost_callbacks(self);
    return true;
}
