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

static uint64_t owe_those_who_hear_again(struct flight *flight, uint64_t set)
{
    uint64_t again = set & LOAD(audience.again, RELAXED);
    if (again && flight)
        owe(flight, again);
    return set;
}

uint64_t flight_refine(struct flight *flight, uint64_t set)
{
    return owe_those_who_hear_again(flight, audience_refine(set, &flight->event));
}

static void report_late(uintptr_t start, uintptr_t end, uint16_t cause, uint16_t source,
                        uint64_t among)
{
    if (among && start < end)
        dispatch_among(RELEASE_OF(page_down(start), page_end(end, 0), .cause = cause,
                                  .source = source, .flags = AFTERWARDS),
                       among);
}

static uintptr_t start_of(const struct flight *flight)
{
    return (uintptr_t)LOAD(flight->event.address, ACQUIRE);
}

void flight_land(struct flight *flight)
{
    report_late(start_of(flight), LOAD(flight->end, RELAXED), flight->event.cause,
                flight->event.source, LOAD(flight->owed, ACQUIRE));
    flight_free(flight);
}

/* Given the thread's record, it starts at the thread's own flight and makes this one its own. */
static struct flight *take_flight(struct thread *self, const reltap_event *release)
{
    static size_t dealt;
    uintptr_t start = (uintptr_t)release->address, end = start + release->length;
    size_t own = self ? self->flight / sizeof *flights : 0;
    size_t index = own || !self ? own + !own : 1 + (ADD(dealt, 1, RELAXED) - 1) % SPREAD;
    for (size_t tries = 1; tries < FLIGHTS; tries++, index = index % (FLIGHTS - 1) + 1) {
        struct flight *flight = &flights[index];
        for (size_t highest = LOAD(highest_used, SEQ_CST); highest < index;)
            highest = SWAP(highest_used, &highest, index) ? index : highest;
        if (LOAD(flight->end, RELAXED) ||
            !flight_publish(flight, start, end, release->cause, release->source))
            continue;
        flight->event.size = sizeof flight->event;
        flight->event.type = RELTAP_EVENT_RELEASE;
        flight->event.flags = RELTAP_FLAG_IN_ALLOCATOR;
        if (self && index <= SPREAD)
            self->flight = index * sizeof *flights;
        return flight;
    }
    return NULL;
}

void releases_announce(struct releases *releases, reltap_event *release)
{
    uintptr_t start = (uintptr_t)release->address;
    struct flight *flight = NULL;
    if (releases->count++ < MOST_IN_CALL &&
        (flight = take_flight(releases->flights ? NULL : thread_self(), release))) {
        flight->next = releases->flights;
        releases->flights = flight;
    } else {
        releases->serial = releases->rest.end ? releases->serial : LOAD(watch_serial, SEQ_CST);
        releases->cause = release->cause;
        releases->source = release->source;
        hull_add(&releases->rest, start, start + release->length);
    }
    dispatch_to(owe_those_who_hear_again(flight, audience_of(release)), release);
}

void releases_finish(struct releases *releases)
{
    for (struct flight *flight = releases->flights, *next; flight; flight = next) {
        next = flight->next;
        flight_land(flight);
    }
    if (releases->rest.end)
        report_late(releases->rest.start, releases->rest.end, releases->cause, releases->source,
                    may_have_pinned_since(releases->serial));
}

void flights_join(const reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); f > flights; f--) {
        if (unlikely(start < LOAD(f->end, SEQ_CST)) && start_of(f) < end)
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
        uintptr_t until = LOAD(f->end, SEQ_CST), from = start_of(f);
        uint64_t owed = until ? LOAD(f->owed, SEQ_CST) : 0;
        any |= owed;
        report_late(MAX(from, start), MIN(until, end), RELTAP_CAUSE_UNKNOWN, 0, safe_in_mmap(owed));
    }
    if (latest && !any)
        SWAP(site_mmap_afterwards, &latest, 0);
}

void flights_prepare(void)
{
    flights[0].end = 1;
}

/* A signal handler may have forked in the middle of this thread's release, which will go on to read
 * its range from the flight. */
void flights_after_fork(void)
{
    const struct flight *own = this_thread ? flight_of(this_thread) : NULL;
    for (struct flight *f = flights + highest_used; f > flights; f--) {
        if (f->end)
            report_late(start_of(f), f->end, RELTAP_CAUSE_UNKNOWN, 0, f->owed);
        if (f != own)
            f->end = 0;
    }
}
