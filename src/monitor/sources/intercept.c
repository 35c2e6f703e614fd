#include "monitor/sources/intercept.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

struct interception {
    struct call call;
    int cancel_state; /* to be restored */
};

static const struct site *munmap_site, *madvise_site;

void bypass_sites(const struct site *for_munmap, const struct site *for_madvise)
{
    STORE(munmap_site, for_munmap, RELEASE);
    STORE(madvise_site, for_madvise, RELEASE);
}

RACY static bool can_bypass(long number, const void *next)
{
    const struct site *site = number == SYS_munmap    ? LOAD(munmap_site, ACQUIRE)
                              : number == SYS_madvise ? LOAD(madvise_site, ACQUIRE)
                                                      : NULL;
    return site && next == site->bypassable && load_unaligned64(next) == site->head;
}

/* A second word tells calls apart, where the call has one. */
static void identify(long words[3], long number, const long *arguments)
{
    words[0] = number;
    words[1] = arguments[0];
    words[2] = number == SYS_brk || number == SYS_shmdt ? 0 : arguments[1];
}

static inline void finish(struct interception *interception, long result)
{
    struct thread *self = interception->call.release.thread;
    /* The function may make other calls at sites first, as sbrk does in glibc 2.28. */
    if (self && interception->call.source == RELTAP_SOURCE_RELOC)
        self->reported[0] = 0;
    call_after(&interception->call, result);
    if (interception->cancel_state != PTHREAD_CANCEL_DISABLE)
        pthread_setcancelstate(interception->cancel_state, NULL);
}

static void abandon(void *release)
{
    finish(CONTAINER(release, struct interception, call.release), CALL_ABANDONED);
}

static void start(struct interception *interception, long number, const long *arguments,
                  const void *caller, const void *onward, uint16_t source)
{
    struct call *call = &interception->call;
    call->number = number;
    call->arguments = arguments;
    call->caller = caller;
    call->onward = onward;
    call->source = source;
    interception->cancel_state = PTHREAD_CANCEL_DISABLE;
    /* Around this one call, libc lets the thread be cancelled at any instruction. */
    if (number == SYS_fallocate && source == RELTAP_SOURCE_SITE)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &interception->cancel_state);
    call_before(call, abandon);
}

/* Each of these two makes the call and finishes. It returns what the function does, and sets errno
 * as that does. */
static long call_kernel(struct interception *interception, const long *a)
{
    long result = sys3(interception->call.number, a[0], a[1], a[2]);
    finish(interception, result);
    return sys_failed(result) ? (errno = (int)-result, -1) : result;
}

NOINLINE static long call_next(struct interception *interception, const reltap_link *link,
                               const long *a)
{
    struct call *call = &interception->call;
    long result, outcome;
    int saved_errno = errno;
    do {
        long (*next)(long, long, long, long, long, long, long) = (void *)link_next(link);
        if (call->release.thread && call_is_memory(call->number))
            identify(call->release.thread->reported, call->number, call->arguments);
        errno = saved_errno;
        result = next(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
        /* Of an int only the lower half counts, and no mapping's address ends as -1 does. */
        outcome = (int)result == -1 ? -(errno ? errno : EINVAL) : result;
    } while (unlikely(outcome < 0) && call_again(call, outcome));
    finish(interception, outcome);
    return result;
}

long intercept_at_hook(long number, const long *as, const long *passed, const reltap_link *link,
                       const void *caller)
{
    struct interception interception;
    bool is_syscall = as == passed + 1;
    start(&interception, number, as, caller, is_syscall ? NULL : (void *)link_next(link),
          RELTAP_SOURCE_RELOC);
    return can_bypass(number, (void *)link_next(link)) ? call_kernel(&interception, passed)
                                                       : call_next(&interception, link, passed);
}

static bool was_reported(long number, const long *arguments)
{
    struct thread *self = this_thread;
    long words[3];
    identify(words, number, arguments);
    if (!self || memcmp(words, self->reported, sizeof words) != 0)
        return false;
    self->reported[0] = 0;
    return true;
}

/* A thread may unmap its stack as it ends, or discard what lies below its stack pointer. Such a
 * release ends before its call, which is safe: nothing in those pages is left to be pinned. */
NOINLINE static long call_or_defer(const struct site *site, const long *arguments)
{
    enum { CALLEES_BYTES = 512 };
    struct span frames = {(uintptr_t)__builtin_frame_address(0) - CALLEES_BYTES,
                          (uintptr_t)(arguments + 7)};
    return unlikely(call_takes(site_number(arguments), arguments, frames))
               ? SITE_DEFERRED
               : site_call(site, arguments);
}

long intercept_at_site(const struct site *site, const long *arguments)
{
    long number = site_number(arguments), result;
    if (was_reported(number, arguments))
        return call_or_defer(site, arguments);
    struct interception interception;
    start(&interception, number, arguments, site->call, NULL, RELTAP_SOURCE_SITE);
    do
        result = call_or_defer(site, arguments);
    while (unlikely(result < 0) && call_again(&interception.call, result));
    finish(&interception, result == SITE_DEFERRED ? CALL_ABANDONED : result);
    return result;
}
