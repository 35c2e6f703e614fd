#include "bridge.h"

#include <errno.h>
#include <stdbool.h>

/* From libopen-pal, whose internal headers few installations have. */
enum { OPAL_MEMORY_FREE_SUPPORT = 1, OPAL_MEMORY_MUNMAP_SUPPORT = 2 };
void opal_mem_hooks_set_support(int support);
void opal_mem_hooks_release_hook(void *address, size_t length, bool from_allocator);

static void on_release(const reltap_event *event, void *data)
{
    /* Open MPI ends the job if a release starts exactly where a registration in use starts. A
     * report that is too wide or late may do so in a correct program. One byte further on it
     * touches the same pages, and the registration is retired when its user has finished. */
    size_t skip = event->flags & (RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE) ? 1 : 0;
    opal_mem_hooks_release_hook((char *)event->address + skip, event->length - skip,
                                event->flags & RELTAP_FLAG_IN_ALLOCATOR);
}

int bridge_start(reltap_session *session)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_RELEASE,
        .callback = on_release,
    };
    reltap_subscription *subscription;
    int result = reltap_subscribe(session, &options, &subscription);
    if (result < 0)
        return result;

    /* Open MPI trusts a cached entry without asking, so no release may be missed or late. */
    reltap_coverage coverage = {.size = sizeof coverage};
    if (reltap_get_coverage(subscription, &coverage) < 0 || !coverage.cacheable || coverage.late) {
        reltap_unsubscribe(subscription);
        return -ENOTSUP;
    }
    opal_mem_hooks_set_support(OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT);
    return 0;
}
