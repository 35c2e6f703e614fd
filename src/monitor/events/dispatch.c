#include "monitor/events/dispatch.h"

#include "base/debug.h"
#include "monitor/events/watch.h"

void dispatch_to(uint64_t set, reltap_event *event)
{
    struct thread *own = thread_self(), *self = own ? own : thread_borrow();
    int saved_errno = *self->errno_at;
    event->size = sizeof *event;
    if (event->address && self->scratch_page - (uintptr_t)event->address < event->length)
        set &= self->scratch_audience;
    while (set) {
        const reltap_subscription *to = take_next(&set);
        struct callback callback;
        callback_enter(&callback, self, to);
        if (likely(LOAD(to->abi.events, SEQ_CST) & event->type)) {
            thread_count_delivery(self);
            to->abi.callback(event, to->data);
        }
        callback_leave(&callback);
    }
    *self->errno_at = saved_errno;
    if (!own)
        thread_give_back();
}

void dispatch_among(reltap_event *event, uint64_t among)
{
    struct span span = {(uintptr_t)event->address, (uintptr_t)event->address + event->length};
    among &= event->type == RELTAP_EVENT_RELEASE ? audience_of(span) : listeners_to(event->type);
    if (among)
        dispatch_to(among, event);
}

void dispatch_gap(uint64_t among)
{
    ADD(statistics.gaps, 1, RELAXED);
    dispatch_among(RELEASE_OF(0, page_down(UINTPTR_MAX), .cause = RELTAP_CAUSE_GAP,
                              .flags = LATE_REPORT_FLAGS),
                   among);
}

void dispatch_loss(uint64_t among)
{
    dispatch_among(&(reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST}, among);
    dispatch_gap(among);
}

static void tell_fork(const reltap_subscription *to, uint16_t cause)
{
    to->abi.callback(
        &(reltap_event){.size = sizeof(reltap_event), .type = RELTAP_EVENT_FORK, .cause = cause},
        to->data);
}

static bool take_fork(reltap_subscription *subscription)
{
    uint32_t forks = LOAD(subscription->forks, RELAXED);
    while (forks && !CAS(subscription->forks, &forks, forks - 1))
        ;
    return forks;
}

static void tell_side(reltap_subscription *to, struct thread *self, uint16_t cause)
{
    bool listens = LOAD(to->abi.events, SEQ_CST) & RELTAP_EVENT_FORK;
    if (cause == RELTAP_CAUSE_FORK_CHILD)
        listens |= __atomic_exchange_n(&to->forks, 0, __ATOMIC_RELAXED) != 0;
    if (!listens)
        return;
    if (cause == RELTAP_CAUSE_FORK_PARENT && !take_fork(to))
        tell_fork(to, RELTAP_CAUSE_FORK_PREPARE);
    thread_count_delivery(self);
    tell_fork(to, cause);
    ADD(to->forks, cause == RELTAP_CAUSE_FORK_PREPARE, RELEASE);
}

void dispatch_fork(uint16_t cause)
{
    uint64_t set = listeners_to(RELTAP_EVENT_FORK);
    for (size_t i = 0; cause == RELTAP_CAUSE_FORK_CHILD && i < MAX_SUBSCRIPTIONS; i++)
        set |= (uint64_t) !!subscriptions[i].forks << i;
    if (!set)
        return;
    struct thread *own = thread_self(), *self = own ? own : thread_borrow();
    int saved_errno = *self->errno_at;
    while (set) {
        reltap_subscription *to = take_next(&set);
        struct callback callback;
        callback_enter(&callback, self, to);
        tell_side(to, self, cause);
        callback_leave(&callback);
    }
    *self->errno_at = saved_errno;
    if (!own)
        thread_give_back();
}

/* It does not wait for a fork, whose next handler may want a lock that our caller holds. */
void dispatch_finish(reltap_subscription *subscription)
{
    for (struct thread *thread = thread_first(); thread; thread = thread_next(thread))
        for (unsigned steps = 0; LOAD(thread->inside[subscription->abi.index], SEQ_CST);)
            sys_pause(&steps);
    while (take_fork(subscription))
        tell_fork(subscription, RELTAP_CAUSE_FORK_PARENT);
}
