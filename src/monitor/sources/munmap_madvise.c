#include "monitor/sources/munmap_madvise.h"

#include "monitor/sources/intercept.h"
#include "monitor/sources/kernel_ranges.h"

#include <errno.h>
#include <sys/mman.h>

/* What is APART is reached by a tail call, so an unwatched release saves no registers. */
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

/* A site wants the kernel's result, and a hook libc's. */
static long result_for(uint16_t source, long result)
{
    if (source == RELTAP_SOURCE_SITE || result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

APART long land(struct flight *flight, long result)
{
    uint16_t source = flight->event.source;
    flight_land(flight);
    return result_for(source, result);
}

INLINE long call_and_land(struct flight *flight, long number, long start, long length, long advice)
{
    long result =
        number == SYS_munmap ? sys2(number, start, length) : sys3(number, start, length, advice);
    if (unlikely(result < 0) || unlikely(glance(&flight->owed)))
        return land(flight, result);
    flight_free(flight);
    return result;
}

/* For a start that is no page's, a length that is not positive, and while the kernel source runs.
 */
APART long call_in_full(struct flight *flight, long number, long advice)
{
    const long a[6] = {(long)flight->event.address, (long)flight->event.length, advice};
    struct call call = call_of(number, a, flight->event.caller, flight->event.source);
    flight_free(flight);
    call_before(&call);
    long result = sys3(number, a[0], a[1], a[2]);
    call_after(&call, result);
    return result_for(call.source, result);
}

INLINE long announce_and_call(struct flight *flight, long length, uint64_t marks, long number,
                              long advice)
{
    reltap_event *event = &flight->event;
    if (unlikely((uintptr_t)event->address & page_mask || length <= 0 ||
                 LOAD(kernel_takes_watches, RELAXED)))
        return call_in_full(flight, number, advice);
    STORE(event->length, ((length - 1) | page_mask) + 1, RELAXED);
    flight_announce(flight, this_thread, marks);
    return call_and_land(flight, number, (long)event->address, length, advice);
}

APART long announce_munmap(struct flight *flight, long length, uint64_t marks)
{
    return announce_and_call(flight, length, marks, SYS_munmap, 0);
}

APART long announce_madvise(struct flight *flight, long length, uint64_t marks, long advice)
{
    return announce_and_call(flight, length, marks, SYS_madvise, advice);
}

/* Makes a call with its reports. Returns false, having done nothing, if it needs call_before. */
INLINE bool release(long number, long start, long length, long advice, const void *caller,
                    uint16_t source, long *result)
{
    const struct thread *self = this_thread;
    uintptr_t last = (uintptr_t)start + length - 1;
    bool unmaps = number == SYS_munmap;
    if (unlikely((!unmaps && (int)advice != MADV_DONTNEED && (int)advice != MADV_FREE) || !self ||
                 !watch_map_spans(start, last)))
        return false;
    struct flight *flight = flight_of(self);
    if (!flight_publish(flight, self, start, length,
                        unmaps ? RELTAP_CAUSE_MUNMAP : RELTAP_CAUSE_MADVISE, source))
        return false;
    flight->event.caller = caller;
    uint64_t marks = watch_map_read(start, last);
    if (!(marks | glance(&audience.unmarked)))
        *result = call_and_land(flight, number, start, length, advice);
    else if (unmaps)
        *result = announce_munmap(flight, length, marks);
    else
        *result = announce_madvise(flight, length, marks, advice);
    return true;
}

APART long pass_on(long start, long length, const reltap_link *link, void *caller, long number,
                   long advice)
{
    const long arguments[7] = {start, length, advice};
    return intercept_at_hook(number, arguments, arguments, link, caller);
}

long on_munmap(long start, long length, const reltap_link *link, void *caller)
{
    long result;
    if (can_bypass(LOAD(munmap_site, ACQUIRE), link) &&
        release(SYS_munmap, start, length, 0, caller, RELTAP_SOURCE_RELOC, &result))
        return result;
    return pass_on(start, length, link, caller, SYS_munmap, 0);
}

long on_madvise(long start, long length, long advice, const reltap_link *link, void *caller)
{
    long result;
    if (can_bypass(LOAD(madvise_site, ACQUIRE), link) &&
        release(SYS_madvise, start, length, advice, caller, RELTAP_SOURCE_RELOC, &result))
        return result;
    return pass_on(start, length, link, caller, SYS_madvise, advice);
}

INLINE long at_site(const struct site *site, const long *a, long number)
{
    const struct thread *self = this_thread;
    long result;
    if (likely(self) && likely(!self->reported[0]) && likely(!LOAD(site->below, RELAXED)) &&
        release(number, a[0], a[1], a[2], site->call, RELTAP_SOURCE_SITE, &result))
        return result;
    return intercept_at_site(site, a);
}

APART long at_other_site(const struct site *site, const long *a)
{
    return a[6] == SYS_madvise ? at_site(site, a, SYS_madvise) : intercept_at_site(site, a);
}

long on_site(const struct site *site, const long *a)
{
    return likely(a[6] == SYS_munmap) ? at_site(site, a, SYS_munmap) : at_other_site(site, a);
}
