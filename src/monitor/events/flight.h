/* The route of every release that is heard before it is made. Safe inside a release.
 *
 * A subscriber can pin pages after their event and before their system call. So a release is a
 * flight from before its event until after its call, and is reported again, late, to whoever may
 * have pinned meanwhile:
 *
 *   the releaser   publishes its range; reads the watches; delivers; makes the call;
 *                  reports late to those in `owed`; lands
 *   a watcher      adds its watch; joins `owed` in each flight that overlaps it; pins
 *   a mapper       is given addresses; reports late for each flight that overlaps them and owes
 *
 * The first two have a full fence between their first two steps. So either the releaser sees the
 * watch, or the watcher sees the flight. A pin that precedes the call is ordered before it by the
 * kernel, and so is what the watcher wrote. The mapper's part covers a releaser that has made its
 * call and not yet reported. Nobody waits. tests/model checks every interleaving.
 *
 * Threads keep to different flights, so an unwatched release writes no line that they share. */
#ifndef MONITOR_EVENTS_FLIGHT_H
#define MONITOR_EVENTS_FLIGHT_H

#include "monitor/events/watch.h"

struct flight {
    _Alignas(128) const struct thread *owner; /* NULL while the flight is free */
    uint64_t owed;
    struct flight *next; /* of the same call */
    reltap_event event;  /* `address` and `length` are the range, which other threads read */
};

/* The first is never free, and is where a thread that has had none looks. */
INTERNAL struct flight flights[];

static inline struct flight *flight_of(const struct thread *self)
{
    return (struct flight *)((char *)flights + self->flight);
}

/* Returns false if the flight is taken. Whoever joined `owed` before this clears it has a watch
 * that the caller is about to see. */
static inline bool flight_publish(struct flight *flight, const struct thread *owner,
                                  uintptr_t start, uint64_t length, uint16_t cause, uint16_t source)
{
    const struct thread *none = NULL;
    if (unlikely(!CAS(flight->owner, &none, owner)))
        return false;
    STORE(flight->event.address, (void *)start, RELEASE);
    STORE(flight->event.length, length, RELEASE);
    memcpy(&flight->event.cause, (uint16_t[]){cause, source}, sizeof cause + sizeof source);
    /* `none` is a zero that is in a register already. */
    __atomic_exchange_n(&flight->owed, (uintptr_t)none, __ATOMIC_SEQ_CST);
    fence_after_swap();
    return true;
}

/* Returns audience_refine's set, having owed a late report to those of it that hear again. */
uint64_t flight_refine(struct flight *flight, uint64_t set);

/* Delivers the event in a thread's own flight, given what watch_map_read said after it was
 * published. Its `caller` must be filled in. Its size, type and flags never change. */
static inline void flight_announce(struct flight *flight, struct thread *self, uint64_t marks)
{
    uint64_t set = LOAD(audience.by_columns[watch_map_columns(marks)], RELAXED);
    if (unlikely(glance(&audience.unusual)))
        set = flight_refine(flight, set);
    deliver(set, self, RELTAP_EVENT_RELEASE, &flight->event);
}

static inline void flight_free(struct flight *flight)
{
    STORE(flight->owner, NULL, RELEASE);
}

/* After the call: makes the late report, if one is owed, and frees the flight. */
void flight_land(struct flight *flight);

/* ---- The same route, for any call ---- */

/* Zeroed, it has none. */
struct releases {
    struct flight *flights;
    unsigned count;
    /* Around the ranges that found every flight taken, which are reported late if anyone made a
     * watch. No mapper can do that for them. */
    struct span rest;
    uint64_t serial;
    uint16_t cause, source;
};

/* Before a call, for each range of whole pages that it will release. */
void releases_announce(struct releases *releases, reltap_event *release);

/* After the call. */
void releases_finish(struct releases *releases);

/* The watcher's step, which a new subscription that hears again takes too, and the mapper's. */
void flights_join(const reltap_subscription *subscription, uintptr_t start, uintptr_t end);
void flights_settle(uintptr_t start, uintptr_t end);

/* Before the first release. */
void flights_prepare(void);

/* In the child of a fork. The first notes the flights of the threads that were left behind, and
 * goes before thread_after_fork. The second lands them, and so runs callbacks. */
void flights_find_orphans(void);
void flights_land_orphans(void);

#endif
