#include "monitor/sources/bare_forks.h"

#include "base/foreign_thread.h"
#include "base/kernel.h"
#include "monitor/events/dispatch.h"
#include "patcher/patcher.h"

#include <sched.h>

bool on_bare_fork(long a[7], const reltap_link *link, void *caller)
{
    long (*next)(long, long, long, long, long, long, long) = (void *)link_next(link);
    a[0] = next(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    if ((int)a[0] > 0)
        dispatch_among(RELEASE_OF(0, page_down(UINTPTR_MAX), .cause = RELTAP_CAUSE_FORK_PARENT,
                                  .source = RELTAP_SOURCE_RELOC, .flags = LATE_REPORT_FLAGS,
                                  .caller = caller),
                       LOAD(watchers, ACQUIRE) & listeners_to(RELTAP_EVENT_FORK));
    return true;
}

void tell_of_foreign_threads(void)
{
    if (likely(!foreign_threads_are_untold()))
        return;
    dispatch_loss(listeners_to(RELTAP_EVENT_RELEASE));
    STORE(foreign_threads, FOREIGN_TOLD, SEQ_CST);
}

bool on_clone(long arguments[7], const reltap_link *link, void *caller)
{
    enum { OWN_STORAGE = CLONE_VM | CLONE_SETTLS };
    if ((arguments[2] & OWN_STORAGE) == OWN_STORAGE) {
        foreign_threads_note();
        tell_of_foreign_threads();
    }
    return !(arguments[2] & CLONE_VM) && on_bare_fork(arguments, link, caller);
}

/* A child with a stack of its own could not return through the hook. */
bool syscall_forks(long number, const long *a)
{
    enum { CLONE3_FLAGS = 0, CLONE3_STACK = 5 };
    const uint64_t *request = (const uint64_t *)a[0];
#ifdef SYS_fork
    if (number == SYS_fork)
        return true;
#endif
    if (number == SYS_clone3)
        return sys_readable(request) && sys_readable(&request[CLONE3_STACK]) &&
               !(request[CLONE3_FLAGS] & CLONE_VM) && !request[CLONE3_STACK];
    return number == SYS_clone && !(a[0] & CLONE_VM) && !a[1];
}
