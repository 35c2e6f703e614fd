#include "monitor/sources/munmap_madvise.h"

#include "monitor/sources/intercept.h"
#include "monitor/sources/kernel_ranges.h"

#include <errno.h>
#include <sys/mman.h>

#define INLINE __attribute__((always_inline)) static inline
#define APART __attribute__((noinline)) static

static const struct site no_site;
static const struct site *munmap_site = &no_site, *madvise_site = &no_site;

void bypass_sites(const struct site *for_munmap, const struct site *for_madvise)
{
    STORE(munmap_site, for_munmap ? for_munmap : &no_site, RELEASE);
    STORE(madvise_site, for_madvise ? for_madvise : &no_site, RELEASE);
}

RACY static inline bool can_bypass(const struct site *site, const reltap_link *link)
{
    const void *next = (const void *)link_next(link);
    return likely(next == site->bypassable) && likely(watch_map_word(next) == site->head);
}

INLINE bool discards(long advice)
{
    return (int)advice == MADV_DONTNEED || (int)advice == MADV_FREE;
}

INLINE uint16_t cause_of(long number)
{
    return number == SYS_munmap ? RELTAP_CAUSE_MUNMAP : RELTAP_CAUSE_MADVISE;
}

/* Publishes the thread's flight and reads the watch map. Returns false, having done neither, for a
 * call that is out of the ordinary. */
INLINE bool take_off(const struct thread *self, uintptr_t start, size_t length, const void *caller,
                     struct flight **flight, uint64_t *marks)
{
    uintptr_t last = (start + length - 1) | 1;
    if (unlikely(!self || !watch_map_spans(start, last)))
        return false;
    *flight = flight_of(self);
    if (!flight_publish(*flight, start, last))
        return false;
    (*flight)->event.caller = caller;
    *marks = watch_map_read(start, last);
    return true;
}

/* Returns false for a call that is out of the ordinary after all. */
INLINE bool announce(struct flight *flight, size_t length, uint64_t marks, long number,
                     uint16_t source)
{
    if (unlikely((uintptr_t)flight->event.address & page_mask || (long)length <= 0 ||
                 LOAD(kernel_takes_watches, RELAXED)))
        return false;
    flight_describe(flight,
                    (struct release_kind){cause_of(number), source, RELTAP_FLAG_IN_ALLOCATOR},
                    ((length - 1) | page_mask) + 1);
    flight_announce(flight, this_thread, marks);
    return true;
}

/* ---- From a hook ---- */

APART int as_libc(long result)
{
    if (result >= 0)
        return (int)result;
    errno = (int)-result;
    return -1;
}

APART int finish_late(long result, struct flight *flight, long number)
{
    flight_land_late(flight, cause_of(number), RELTAP_SOURCE_RELOC);
    return as_libc(result);
}

INLINE int finish(struct flight *flight, long number, long result)
{
    if (!flight_land(flight))
        return finish_late(result, flight, number);
    return likely(result >= 0) ? (int)result : as_libc(result);
}

APART int hook_in_general(uintptr_t start, size_t length, const reltap_link *link, void *caller,
                          long number, long advice)
{
    const long arguments[7] = {(long)start, (long)length, advice};
    struct call call = call_of(number, arguments, caller);
    return (int)intercept_at_hook(&call, link, arguments);
}

/* Gives up a flight that announce would not take, and starts again. */
APART int hook_after_all(struct flight *flight, size_t length, long number, long advice)
{
    const long a[6] = {(long)flight->event.address, (long)length, advice};
    struct call call = call_of(number, a, flight->event.caller);
    STORE(flight->last, 0, RELEASE);
    call_before(&call);
    long result = sys3(number, a[0], a[1], a[2]);
    call_after(&call, result);
    return as_libc(result);
}

APART int munmap_heard(struct flight *flight, size_t length, uint64_t marks)
{
    if (!announce(flight, length, marks, SYS_munmap, RELTAP_SOURCE_RELOC))
        return hook_after_all(flight, length, SYS_munmap, 0);
    return finish(flight, SYS_munmap,
                  sys2(SYS_munmap, (long)flight->event.address, (long)flight->event.length));
}

int on_munmap(uintptr_t start, size_t length, const reltap_link *link, void *caller)
{
    struct flight *flight;
    uint64_t marks;
    if (!can_bypass(LOAD(munmap_site, ACQUIRE), link) ||
        !take_off(this_thread, start, length, caller, &flight, &marks))
        return hook_in_general(start, length, link, caller, SYS_munmap, 0);
    if (marks || glance(&audience.unmarked))
        return munmap_heard(flight, length, marks);
    return finish(flight, SYS_munmap, sys2(SYS_munmap, (long)start, (long)length));
}

int on_madvise(uintptr_t start, size_t length, long advice, const reltap_link *link, void *caller)
{
    struct flight *flight;
    uint64_t marks;
    if (!discards(advice) || !can_bypass(LOAD(madvise_site, ACQUIRE), link) ||
        !take_off(this_thread, start, length, caller, &flight, &marks))
        return hook_in_general(start, length, link, caller, SYS_madvise, advice);
    if ((marks || glance(&audience.unmarked)) &&
        !announce(flight, length, marks, SYS_madvise, RELTAP_SOURCE_RELOC))
        return hook_after_all(flight, length, SYS_madvise, advice);
    return finish(flight, SYS_madvise, sys3(SYS_madvise, (long)start, (long)length, advice));
}

/* ---- From a site ---- */

APART long land_site_late(long result, struct flight *flight, long number)
{
    flight_land_late(flight, cause_of(number), RELTAP_SOURCE_SITE);
    return result;
}

INLINE long call_and_land(const long *a, struct flight *flight)
{
    long result = sys3(a[6], a[0], a[1], a[2]);
    return flight_land(flight) ? result : land_site_late(result, flight, a[6]);
}

APART long site_heard(const struct site *site, const long *a, struct flight *flight, uint64_t marks)
{
    if (announce(flight, a[1], marks, a[6], RELTAP_SOURCE_SITE))
        return call_and_land(a, flight);
    STORE(flight->last, 0, RELEASE);
    return intercept_at_site(site, a);
}

long on_site(const struct site *site, const long *a)
{
    const struct thread *self = this_thread;
    struct flight *flight;
    uint64_t marks;
    bool is_frequent = likely(a[6] == SYS_munmap) || (a[6] == SYS_madvise && discards(a[2]));
    if (unlikely(!is_frequent || !self || self->reported[0] || LOAD(site->below, RELAXED)) ||
        !take_off(self, a[0], a[1], site->call, &flight, &marks))
        return intercept_at_site(site, a);
    return marks || glance(&audience.unmarked) ? site_heard(site, a, flight, marks)
                                               : call_and_land(a, flight);
}
