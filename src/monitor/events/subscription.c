#include "monitor/events/subscription.h"

reltap_subscription subscriptions[MAX_SUBSCRIPTIONS];
uint64_t listeners[EVENT_TYPES], watchers;

uint64_t first_by_rank(uint64_t set)
{
    uint64_t first = set & -set;
    for (; set; set &= set - 1)
        if (LOAD(first_of(set)->rank, RELAXED) < LOAD(first_of(first)->rank, RELAXED))
            first = set & -set;
    return first;
}

uint64_t call_back_earlier(uint64_t set, struct thread *self, const reltap_event *event)
{
    for (uint64_t next; set & (set - 1); set ^= next) {
        next = first_by_rank(set);
        call_back_one(next, self, event->type, event);
    }
    return set;
}
