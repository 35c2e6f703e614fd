#include "monitor/sources/direct.h"

#include "monitor/events/watch.h"
#include "monitor/sources/forward.h"
#include "monitor/sources/kernel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* A function of the program's own libc, whose errno is ours. `function` is cleared before a change
 * and stored after it. These are read with no ordering: a thread that sees a mixture is racing
 * with a subscribe or an unsubscribe, and owes it nothing. */
struct plain {
    const void *function;
    uint64_t head;
};
static struct plain plain_munmap, plain_madvise;

/* The same, set only while there is one subscriber and no kernel source to attend to. */
static struct plain solo_munmap, solo_madvise;
static reltap_subscription *soloist = subscriptions;
static uintptr_t bad_start_bits;

RACY static inline bool is_next(const struct plain *plain, const reltap_link *link)
{
    const void *next = (const void *)link->next;
    return likely(next == plain->function) &&
           likely(!memcmp(next, &plain->head, sizeof plain->head));
}

__attribute__((noinline, cold)) static int failed(long result)
{
    errno = (int)-result;
    return -1;
}

static inline int as_libc(long result)
{
    return likely(result >= 0) ? (int)result : failed(result);
}

static inline int report_and_call(long number, const long *arguments, void *caller)
{
    struct call call = call_of(number, arguments, caller);
    call_before(&call);
    long result = sys3(number, arguments[0], arguments[1], arguments[2]);
    call_after(&call, result);
    return as_libc(result);
}

static int in_general(long number, const long *arguments, const struct plain *plain,
                      const reltap_link *link, void *caller)
{
    if (is_next(plain, link))
        return report_and_call(number, arguments, caller);
    struct call call = call_of(number, arguments, caller);
    return (int)forward(&call, site_serving(link->next), link, arguments);
}

__attribute__((noinline)) static int unmap_in_general(long start, long length,
                                                      const reltap_link *link, void *caller)
{
    return in_general(SYS_munmap, (long[7]){start, length}, &plain_munmap, link, caller);
}

/* For a thread's first event, and for a call that is bound to fail. */
__attribute__((noinline, cold)) static int unmap_oddly(long start, long length, void *caller)
{
    return report_and_call(SYS_munmap, (long[7]){start, length}, caller);
}

RACY static inline bool concerns(const reltap_subscription *to, uintptr_t start, size_t length)
{
    return *watch_bucket(start) == start || ranges_may_overlap(&to->watches, start, start + length);
}

RACY static inline bool is_routine(const struct thread *self, uintptr_t start, size_t length)
{
    return likely(self && !(start & bad_start_bits) && (long)length > 0);
}

/* `model` gives the fields before the address, which are copied in one go. */
RACY static inline void tell(reltap_subscription *to, struct thread *self, reltap_event *event,
                             const reltap_event *model, uintptr_t start, size_t length,
                             void *caller)
{
    memcpy(event, model, offsetof(reltap_event, address));
    event->address = (void *)start;
    event->length = ((length - 1) | page_mask) + 1;
    event->caller = caller;
    int *errno_at = self->errno_at, saved_errno = *errno_at;
    deliver_to(to, self, RELTAP_EVENT_RELEASE, event);
    *errno_at = saved_errno;
}

#define RELEASE_BY(why)                                                             \
    {                                                                               \
        .size = sizeof(reltap_event), .type = RELTAP_EVENT_RELEASE, .cause = (why), \
        .source = RELTAP_SOURCE_RELOC, .flags = RELTAP_FLAG_IN_ALLOCATOR            \
    }

__attribute__((noinline)) RACY static int unmap_watched(uintptr_t start, size_t length,
                                                        void *caller, reltap_subscription *to)
{
    static const reltap_event model = RELEASE_BY(RELTAP_CAUSE_MUNMAP);
    struct thread *self = this_thread;
    if (!is_routine(self, start, length))
        return unmap_oddly((long)start, (long)length, caller);
    reltap_event event;
    tell(to, self, &event, &model, start, length, caller);
    return as_libc(sys2(SYS_munmap, (long)event.address, (long)event.length));
}

RACY int direct_munmap(uintptr_t start, size_t length, const reltap_link *link, void *caller)
{
    if (unlikely(!is_next(&solo_munmap, link)))
        return unmap_in_general((long)start, (long)length, link, caller);
    reltap_subscription *to = soloist;
    if (concerns(to, start, length))
        return unmap_watched(start, length, caller, to);
    return as_libc(sys2(SYS_munmap, (long)start, (long)length));
}

RACY int direct_madvise(long start, long length, long advice, const reltap_link *link, void *caller)
{
    static const reltap_event model = RELEASE_BY(RELTAP_CAUSE_MADVISE);
    struct thread *self = this_thread;
    if (((int)advice != MADV_DONTNEED && (int)advice != MADV_FREE) ||
        !is_next(&solo_madvise, link) || !is_routine(self, start, length))
        return in_general(SYS_madvise, (long[7]){start, length, advice}, &plain_madvise, link,
                          caller);
    reltap_subscription *to = soloist;
    reltap_event event;
    if (concerns(to, start, length))
        tell(to, self, &event, &model, start, length, caller);
    return as_libc(sys3(SYS_madvise, start, length, advice));
}

static void set_plain(struct plain *plain, const char *name, bool allowed)
{
    STORE(plain->function, NULL, SEQ_CST);
    const struct object *libc = allowed ? objects_libc() : NULL;
    const struct site *site = libc ? site_serving(image_function_named(&libc->image, name)) : NULL;
    if (site && site->bypassable) {
        STORE(plain->head, site->head, RELAXED);
        STORE(plain->function, site->function, RELEASE);
    }
}

void direct_allow(bool allowed)
{
    uint64_t set = listeners_to(RELTAP_EVENT_RELEASE);
    bool alone = allowed && set && !(set & (set - 1)) && !kernel_is_running();
    /* With the top bits of start and length clear, no range wraps. */
    STORE(bad_start_bits, page_mask | 1ULL << 63, RELAXED);
    if (alone)
        STORE(soloist, first_of(set), RELAXED);
    set_plain(&solo_munmap, "munmap", alone);
    set_plain(&solo_madvise, "madvise", alone);
    set_plain(&plain_munmap, "munmap", allowed);
    set_plain(&plain_madvise, "madvise", allowed);
}
