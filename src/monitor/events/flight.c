#include "monitor/events/flight.h"

#include "monitor/events/dispatch.h"
#include "patcher/sites.h"

/* Threads are dealt one of the first SPREAD flights, which bounds what a watch must look through.
 * The rest are for when those are taken. */
enum { FLIGHTS = 1024, SPREAD = 64, MOST_IN_CALL = 16 };

struct flight flights[FLIGHTS];
static size_t highest_used;

/* Mappers look at the flights while site_mmap_afterwards is not 0. Each debt gives it a new value,
 * so that one that finds nothing owed clears it only if nothing has come since. */
static void owe(struct flight *flight, uint64_t set)
{
    static uint64_t debts;
    __atomic_or_fetch(&flight->owed, set, __ATOMIC_SEQ_CST);
    STORE(site_mmap_afterwards, ADD(debts, 1, RELAXED), SEQ_CST);
}

uint64_t flight_refine(struct flight *flight, uint64_t set)
{
    set = audience_refine(set, &flight->event);
    if (set & LOAD(audience.again, RELAXED))
        owe(flight, set & LOAD(audience.again, RELAXED));
    return set;
}

/* Other memory may be there by now, and in use. */
static void report_late(uintptr_t start, uintptr_t last, uint16_t cause, uint16_t source,
                        uint64_t among)
{
    if (among && start <= last)
        dispatch_among(&(reltap_event){.type = RELTAP_EVENT_RELEASE,
                                       .cause = cause,
                                       .source = source,
                                       .flags = RELTAP_FLAG_LATE | RELTAP_FLAG_CONSERVATIVE |
                                                RELTAP_FLAG_IN_ALLOCATOR,
                                       .address = (void *)page_down(start),
                                       .length = page_end(last, 1) - page_down(start)},
                       among);
}

static uintptr_t start_of(const struct flight *flight)
{
    return (uintptr_t)LOAD(flight->event.address, ACQUIRE);
}

static void report_owed(const struct flight *flight, uint16_t cause, uint16_t source)
{
    report_late(start_of(flight), LOAD(flight->last, RELAXED), cause, source,
                LOAD(flight->owed, ACQUIRE));
}

void flight_land_late(struct flight *flight, uint16_t cause, uint16_t source)
{
    report_owed(flight, cause, source);
    STORE(flight->last, 0, RELEASE);
}

/* Given the thread's record, it starts at the thread's own flight and makes this one its own. */
static struct flight *take_flight(struct thread *self, uintptr_t start, uintptr_t last)
{
    static size_t dealt;
    size_t own = self ? self->flight / sizeof *flights : 0;
    size_t index = own || !self ? own + !own : 1 + (ADD(dealt, 1, RELAXED) - 1) % SPREAD;
    for (size_t tries = 1; tries < FLIGHTS; tries++, index = index % (FLIGHTS - 1) + 1) {
        struct flight *flight = &flights[index];
        for (size_t highest = LOAD(highest_used, SEQ_CST); highest < index;)
            highest = SWAP(highest_used, &highest, index) ? index : highest;
        if (LOAD(flight->last, RELAXED) || !flight_publish(flight, start, last))
            continue;
        flight->event.size = sizeof flight->event;
        flight->event.type = RELTAP_EVENT_RELEASE;
        if (self && index <= SPREAD)
            self->flight = index * sizeof *flights;
        return flight;
    }
    return NULL;
}

static void widen(struct releases *releases, uintptr_t start, uintptr_t end)
{
    releases->serial = releases->high ? releases->serial : LOAD(watch_serial, SEQ_CST);
    releases->low = !releases->high || start < releases->low ? start : releases->low;
    releases->high = end > releases->high ? end : releases->high;
}

void releases_announce(struct releases *releases, uintptr_t start, uintptr_t end,
                       struct release_kind kind, const void *caller)
{
    struct thread *own = thread_self();
    struct flight unpublished, *flight = NULL;
    if (releases->count++ < MOST_IN_CALL &&
        (flight = take_flight(releases->flights ? NULL : own, start, end - 1))) {
        flight->next = releases->flights;
        releases->flights = flight;
    } else {
        widen(releases, start, end);
        flight = &unpublished;
        *flight = (struct flight){.event = {.size = sizeof flight->event,
                                            .type = RELTAP_EVENT_RELEASE,
                                            .address = (void *)start}};
    }
    releases->cause = kind.cause;
    releases->source = kind.source;
    flight_describe(flight, kind, end - start);
    flight->event.caller = caller;
    uint64_t set = audience_of(&flight->event);
    if (!set)
        return;
    if (set & LOAD(audience.again, RELAXED))
        owe(flight, set & LOAD(audience.again, RELAXED));
    deliver(set, own ? own : thread_borrow(), RELTAP_EVENT_RELEASE, &flight->event);
    if (!own)
        thread_give_back();
}

void releases_finish(struct releases *releases)
{
    for (struct flight *flight = releases->flights, *next; flight; flight = next) {
        next = flight->next;
        if (!flight_land(flight))
            flight_land_late(flight, releases->cause, releases->source);
    }
    if (releases->high)
        report_late(releases->low, releases->high - 1, releases->cause, releases->source,
                    may_have_pinned_since(releases->serial));
}

void flights_join(const reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); f > flights; f--) {
        uintptr_t last = LOAD(f->last, SEQ_CST);
        if (unlikely(last) && start <= last && start_of(f) < end)
            owe(f, bit_of(subscription));
    }
}

/* A callback that maps memory may hold a lock that it would want again, and is often given the very
 * addresses that it is being told of. */
static uint64_t safe_in_mmap(uint64_t set)
{
    for (uint64_t rest = set; rest; rest &= rest - 1)
        if (!LOAD(first_of(rest)->may_run_in_mmap, RELAXED) ||
            (this_thread && this_thread->inside[first_of(rest)->abi.index]))
            set &= ~(rest & -rest);
    return set;
}

void flights_settle(uintptr_t start, uintptr_t end)
{
    uint64_t latest = LOAD(site_mmap_afterwards, SEQ_CST), any = 0;
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); latest && f > flights; f--) {
        uintptr_t last = LOAD(f->last, SEQ_CST), first = start_of(f);
        uint64_t owed = last ? LOAD(f->owed, SEQ_CST) : 0;
        any |= owed;
        report_late(first > start ? first : start, last < end ? last : end - 1,
                    RELTAP_CAUSE_UNKNOWN, 0, safe_in_mmap(owed));
    }
    if (latest && !any)
        SWAP(site_mmap_afterwards, &latest, 0);
}

void flights_prepare(void)
{
    flights[0].last = 1;
}

/* A signal handler may have forked in the middle of this thread's release, which will go on to read
 * its range from the flight. */
void flights_after_fork(void)
{
    const struct flight *own = this_thread ? flight_of(this_thread) : NULL;
    for (struct flight *f = flights + highest_used; f > flights; f--) {
        if (f->last && f == own)
            report_owed(f, RELTAP_CAUSE_UNKNOWN, 0);
        else if (f->last)
            flight_land_late(f, RELTAP_CAUSE_UNKNOWN, 0);
    }
}
