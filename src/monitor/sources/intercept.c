#include "monitor/sources/intercept.h"

#include <errno.h>
#include <pthread.h>

/* A second word tells calls apart, where the call has one. */
static void identify(long words[3], long number, const long *arguments)
{
    words[0] = number;
    words[1] = arguments[0];
    words[2] = number == SYS_brk || number == SYS_shmdt ? 0 : arguments[1];
}

static long call_next(const struct call *call, const reltap_link *link, const long *a)
{
    long (*next)(long, long, long, long, long, long, long) = (void *)link_next(link);
    struct thread *self = call_is_memory(call->number) ? thread_self() : NULL;
    if (self)
        identify(self->reported, call->number, call->arguments);
    long result = next(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    if (self)
        self->reported[0] = 0;
    return result;
}

long intercept_at_hook(long number, const long *as, const long *passed, const reltap_link *link,
                       const void *caller)
{
    struct call call = call_of(number, as, caller, RELTAP_SOURCE_RELOC);
    call_before(&call);
    long result, outcome;
    int saved_errno = errno;
    do {
        errno = saved_errno;
        result = call_next(&call, link, passed);
        /* Of an int only the lower half counts, and no mapping's address ends as -1 does. */
        outcome = (int)result == -1 ? -(errno ? errno : EINVAL) : result;
    } while (call_again(&call, outcome));
    call_after(&call, outcome);
    return result;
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

long intercept_at_site(const struct site *site, const long *arguments)
{
    if (!site) { /* an mmap that has been made, with its result in place of the number */
        if (!sys_failed(arguments[6]))
            flights_settle(arguments[6], page_end(arguments[6], arguments[1]));
        return arguments[6];
    }
    struct call call = call_of(site_number(arguments), arguments, site->call, RELTAP_SOURCE_SITE);
    if (!call_is_memory(call.number) || was_reported(call.number, arguments))
        return site_call(site, arguments);
    /* Around this one call, libc lets the thread be cancelled at any instruction. */
    int cancel_state = PTHREAD_CANCEL_DISABLE;
    if (call.number == SYS_fallocate)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    call_before(&call);
    long result;
    do
        result = site_call(site, arguments);
    while (call_again(&call, result));
    call_after(&call, result);
    if (cancel_state != PTHREAD_CANCEL_DISABLE)
        pthread_setcancelstate(cancel_state, NULL);
    return result;
}
