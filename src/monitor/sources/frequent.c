#include "monitor/sources/frequent.h"

#include "monitor/sources/forward.h"
#include "monitor/sources/kernel.h"

#include <errno.h>
#include <sys/mman.h>

#define INLINE __attribute__((always_inline)) RACY static inline
#define APART __attribute__((noinline)) RACY static

static const struct site no_site;
static const struct site *munmap_site = &no_site, *madvise_site = &no_site;

/* A start with one of these bits is not a page's, or is beyond the watch map. */
static uintptr_t odd_bits = UINTPTR_MAX;

void frequent_set_sites(const struct site *for_munmap, const struct site *for_madvise)
{
    STORE(odd_bits, page_mask | UINTPTR_MAX << MAPPED_BITS, RELAXED);
    STORE(munmap_site, for_munmap ? for_munmap : &no_site, RELEASE);
    STORE(madvise_site, for_madvise ? for_madvise : &no_site, RELEASE);
}

INLINE bool can_bypass(const struct site *site, const reltap_link *link)
{
    const void *next = (const void *)link->next;
    return likely(next == site->bypassable) && likely(watch_map_word(next) == site->head);
}

INLINE bool discards(long advice)
{
    return (int)advice == MADV_DONTNEED || (int)advice == MADV_FREE;
}

/* Returns the published flight, or NULL for a call that is out of the ordinary. */
INLINE struct flight *take_off(const struct thread *self, uintptr_t start, uintptr_t last)
{
    if (unlikely(!self || start != untagged(start) || !watch_map_spans(start, last) || !last))
        return NULL;
    return flight_publish(flight_of(self), start, last) ? flight_of(self) : NULL;
}

/* Returns false, having given the flight up, for a call that is out of the ordinary after all. */
INLINE bool announce(struct flight *flight, uint64_t marks, uintptr_t start, size_t length,
                     uint16_t cause, uint16_t source, const void *caller)
{
    if (unlikely(start & odd_bits || (long)length <= 0 || kernel_takes_watches)) {
        STORE(flight->last, 0, RELEASE);
        return false;
    }
    flight_describe(flight, (struct release_kind){cause, source, RELTAP_FLAG_IN_ALLOCATOR},
                    ((length - 1) | page_mask) + 1, caller);
    flight_announce(flight, this_thread, marks);
    return true;
}

INLINE uint16_t cause_of(long number)
{
    return number == SYS_munmap ? RELTAP_CAUSE_MUNMAP : RELTAP_CAUSE_MADVISE;
}

/* ---- From a hook ---- */

__attribute__((noinline, cold)) static int finish_slowly(long result, struct flight *flight,
                                                         long number)
{
    if (flight)
        flight_land_late(flight, cause_of(number), RELTAP_SOURCE_RELOC);
    if (result >= 0)
        return (int)result;
    errno = (int)-result;
    return -1;
}

INLINE int finish(struct flight *flight, long number, long result)
{
    if (!flight_land(flight))
        return finish_slowly(result, flight, number);
    return likely(result >= 0) ? (int)result : finish_slowly(result, NULL, number);
}

APART int hook_in_general(uintptr_t start, size_t length, const reltap_link *link, void *caller,
                          long number, long advice)
{
    const long arguments[7] = {(long)start, (long)length, advice};
    struct call call = call_of(number, arguments, caller);
    return (int)forward(&call, link, arguments);
}

APART int munmap_heard(uintptr_t start, size_t length, const reltap_link *link, void *caller,
                       struct flight *flight, uint64_t marks)
{
    if (!announce(flight, marks, start, length, RELTAP_CAUSE_MUNMAP, RELTAP_SOURCE_RELOC, caller))
        return hook_in_general(start, length, link, caller, SYS_munmap, 0);
    return finish(flight, SYS_munmap,
                  sys2(SYS_munmap, (long)flight->event.address, (long)flight->event.length));
}

RACY int frequent_munmap(uintptr_t start, size_t length, const reltap_link *link, void *caller)
{
    uintptr_t last = start + length - 1;
    struct flight *flight =
        can_bypass(munmap_site, link) ? take_off(this_thread, start, last) : NULL;
    if (unlikely(!flight))
        return hook_in_general(start, length, link, caller, SYS_munmap, 0);
    uint64_t marks = watch_map_read(start, last);
    if (marks || audience.unmarked)
        return munmap_heard(start, length, link, caller, flight, marks);
    return finish(flight, SYS_munmap, sys2(SYS_munmap, (long)start, (long)length));
}

RACY int frequent_madvise(uintptr_t start, size_t length, long advice, const reltap_link *link,
                          void *caller)
{
    uintptr_t last = start + length - 1;
    struct flight *flight = discards(advice) && can_bypass(madvise_site, link)
                                ? take_off(this_thread, start, last)
                                : NULL;
    uint64_t marks = flight ? watch_map_read(start, last) : 0;
    if (!flight || ((marks || audience.unmarked) &&
                    !announce(flight, marks, start, length, RELTAP_CAUSE_MADVISE,
                              RELTAP_SOURCE_RELOC, caller)))
        return hook_in_general(start, length, link, caller, SYS_madvise, advice);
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
    long result = sys3(site_number(a), a[0], a[1], a[2]);
    return flight_land(flight) ? result : land_site_late(result, flight, site_number(a));
}

APART long site_heard(const struct site *site, const long *a, struct flight *flight, uint64_t marks)
{
    if (!announce(flight, marks, a[0], a[1], cause_of(site_number(a)), RELTAP_SOURCE_SITE,
                  site->call))
        return forward_site(site, a);
    return call_and_land(a, flight);
}

RACY long frequent_site(const struct site *site, const long *a)
{
    const struct thread *self = this_thread;
    bool is_frequent = a[6] == SYS_munmap || (a[6] == SYS_madvise && discards(a[2]));
    if (unlikely(!is_frequent || !self || self->reported[0] || site->below))
        return forward_site(site, a);
    uintptr_t start = a[0], last = start + a[1] - 1;
    struct flight *flight = take_off(self, start, last);
    if (unlikely(!flight))
        return forward_site(site, a);
    uint64_t marks = watch_map_read(start, last);
    return marks || audience.unmarked ? site_heard(site, a, flight, marks)
                                      : call_and_land(a, flight);
}
