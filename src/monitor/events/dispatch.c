#include "monitor/events/dispatch.h"

#include "base/debug.h"

#include <errno.h>

reltap_subscription subscriptions[MAX_SUBSCRIPTIONS];
uint64_t listeners[EVENT_TYPES], watchers;
bool (*dispatch_filter)(const reltap_event *event);

reltap_subscription *take_next(uint64_t *set)
{
    reltap_subscription *next = first_of(*set);
    for (uint64_t rest = *set & (*set - 1); rest; rest &= rest - 1)
        if (LOAD(first_of(rest)->rank, RELAXED) < LOAD(next->rank, RELAXED))
            next = first_of(rest);
    *set &= ~(1ULL << next->shown.index);
    return next;
}

static uint64_t watching(uint64_t set, const reltap_event *release)
{
    uintptr_t start = (uintptr_t)release->address;
    for (uint64_t rest = set; rest; rest &= rest - 1)
        if (!ranges_may_overlap(&first_of(rest)->watches, start, start + release->length))
            set &= ~(rest & -rest);
    return set;
}

void dispatch_among(reltap_event *event, uint64_t among)
{
    bool (*filter)(const reltap_event *) = LOAD(dispatch_filter, ACQUIRE);
    if (unlikely(filter) && event->type <= RELTAP_EVENT_MAP && filter(event))
        return;
    uint64_t set = listeners_to(event->type) & among;
    if (event->type == RELTAP_EVENT_RELEASE)
        set = watching(set, event);
    if (!set)
        return;
    int saved_errno = errno;
    struct thread *self = thread_self();
    event->size = sizeof *event;
    while (set)
        deliver_to(take_next(&set), self, event->type, event);
    errno = saved_errno;
}

void dispatch_gap(uint64_t among)
{
    ADD(statistics.gaps, 1, RELAXED);
    dispatch_among(&(reltap_event){.type = RELTAP_EVENT_RELEASE,
                                   .cause = RELTAP_CAUSE_GAP,
                                   .flags = RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE |
                                            RELTAP_FLAG_IN_ALLOCATOR,
                                   .length = page_down(UINTPTR_MAX)},
                   among);
}

void dispatch_loss(uint64_t among)
{
    dispatch_among(&(reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST}, among);
    dispatch_gap(among);
}

void dispatch_wait(const reltap_subscription *subscription)
{
    for (struct thread *thread = thread_first(); thread; thread = thread_next(thread))
        for (unsigned steps = 0; LOAD(thread->inside[subscription->shown.index], SEQ_CST);)
            sys_pause(&steps);
}
