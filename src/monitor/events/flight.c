#include "monitor/events/flight.h"

#include "monitor/events/dispatch.h"
#include "patcher/sites.h"

/* Threads are dealt one of the first SPREAD flights, which bounds what a watch must look through.
 * The rest are for when those are taken. A call's ranges past MOST_IN_CALL share its last. */
enum { FLIGHTS = 1024, SPREAD = 64, MOST_IN_CALL = 16 };

struct flight flights[FLIGHTS];
static size_t highest_used;

/* Owners that are no thread's record: for a thread that has none, and after a fork. */
static struct thread nobody, left_behind;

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

static void report_late(struct span range, uint16_t cause, uint16_t source, uint64_t among)
{
    if (among && range.start < range.end)
        dispatch_among(RELEASE_OF(range.start, range.end, .cause = cause, .source = source,
                                  .flags = AFTERWARDS),
                       among);
}

/* In whole pages. */
static struct span range_of(const struct flight *flight)
{
    uintptr_t start = (uintptr_t)LOAD(flight->event.address, ACQUIRE);
    return (struct span){page_down(start), page_end(start, LOAD(flight->event.length, ACQUIRE))};
}

/* The length grows first and is read last, so no reader sees less than the old range. */
static void widen(struct flight *flight, uintptr_t start, uintptr_t end)
{
    struct span range = range_of(flight);
    range = span_union(range, (struct span){start, end});
    STORE(flight->event.length, range.end - range.start, RELAXED);
    STORE(flight->event.address, (void *)range.start, RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void flight_land(struct flight *flight)
{
    report_late(range_of(flight), flight->event.cause, flight->event.source,
                LOAD(flight->owed, ACQUIRE));
    flight_free(flight);
}

/* A call's first flight is looked for from the thread's own, and becomes its own. */
static struct flight *take_flight(struct releases *releases, const reltap_event *release)
{
    static size_t dealt;
    struct thread *self = thread_self();
    bool keeps = self && !releases->flights;
    size_t own = keeps ? self->flight / sizeof *flights : 1;
    size_t index = own ? own : 1 + (ADD(dealt, 1, RELAXED) - 1) % SPREAD;
    for (size_t tries = 1; tries < FLIGHTS; tries++, index = index % (FLIGHTS - 1) + 1) {
        struct flight *flight = &flights[index];
        for (size_t highest = LOAD(highest_used, SEQ_CST); highest < index;)
            highest = CAS(highest_used, &highest, index) ? index : highest;
        if (LOAD(flight->owner, RELAXED) ||
            !flight_publish(flight, self ? self : &nobody, (uintptr_t)release->address,
                            release->length, release->cause, release->source))
            continue;
        flight->event.size = sizeof flight->event;
        flight->event.type = RELTAP_EVENT_RELEASE;
        flight->event.flags = RELTAP_FLAG_IN_ALLOCATOR;
        if (keeps && index <= SPREAD)
            self->flight = index * sizeof *flights;
        flight->next = releases->flights;
        return releases->flights = flight;
    }
    return NULL;
}

void releases_announce(struct releases *releases, reltap_event *release)
{
    uintptr_t start = (uintptr_t)release->address, end = start + release->length;
    bool has_own = releases->count++ < MOST_IN_CALL && take_flight(releases, release);
    if (!has_own && releases->flights) {
        widen(releases->flights, start, end);
    } else if (!has_own) {
        releases->serial = releases->rest.end ? releases->serial : LOAD(watch_serial, SEQ_CST);
        releases->cause = release->cause;
        releases->source = release->source;
        releases->rest = span_union(releases->rest, (struct span){start, end});
    }
    dispatch_to(owe_those_who_hear_again(releases->flights, audience_of(release)), release);
}

void releases_finish(struct releases *releases)
{
    for (struct flight *flight = releases->flights, *next; flight; flight = next) {
        next = flight->next;
        flight_land(flight);
    }
    if (releases->rest.end)
        report_late(releases->rest, releases->cause, releases->source,
                    may_have_pinned_since(releases->serial));
}

static struct span overlap(const struct flight *flight, uintptr_t start, uintptr_t end)
{
    struct span range = range_of(flight);
    return (struct span){MAX(range.start, start), MIN(range.end, end)};
}

void flights_join(const reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); f > flights; f--) {
        struct span shared = LOAD(f->owner, SEQ_CST) ? overlap(f, start, end) : (struct span){0};
        if (unlikely(shared.start < shared.end))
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
        uint64_t owed = LOAD(f->owner, SEQ_CST) ? LOAD(f->owed, SEQ_CST) : 0;
        any |= owed;
        report_late(overlap(f, start, end), RELTAP_CAUSE_UNKNOWN, 0, safe_in_mmap(owed));
    }
    if (latest && !any)
        CAS(site_mmap_afterwards, &latest, 0);
}

void flights_prepare(void)
{
    flights[0].owner = &nobody;
}

void flights_find_orphans(void)
{
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); f > flights; f--) {
        const struct thread *owner = LOAD(f->owner, ACQUIRE);
        if (owner && (owner == &nobody || thread_was_left_behind(owner)))
            STORE(f->owner, &left_behind, RELAXED);
    }
}

void flights_land_orphans(void)
{
    for (struct flight *f = flights + LOAD(highest_used, SEQ_CST); f > flights; f--)
        if (LOAD(f->owner, RELAXED) == &left_behind)
            flight_land(f);
}
