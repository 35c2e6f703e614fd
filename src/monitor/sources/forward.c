#include "monitor/sources/forward.h"

#include "base/thread.h"

#include <errno.h>

static long call_next(const reltap_link *link, const long *a)
{
    long (*next)(long, long, long, long, long, long, long) = (void *)link->next;
    return next(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
}

long forward(struct call *call, const struct site *site, const reltap_link *link,
             const long *passed)
{
    if (site) {
        struct thread *self = thread_self();
        self->caller = call->caller;
        long result = call_next(link, passed);
        self->caller = NULL;
        return result;
    }
    call_before(call);
    long result, outcome;
    int saved_errno = errno;
    do {
        errno = saved_errno;
        result = call_next(link, passed);
        /* Of an int only the lower half counts, and no mapping's address ends as -1 does. */
        outcome = (int)result == -1 ? -(errno ? errno : EINVAL) : result;
    } while (call_again(call, outcome));
    call_after(call, outcome);
    return result;
}
