/* The calls that watch ranges, and that wait for late sources. */
#include "monitor/control/watch_calls.h"

#include "base/error.h"
#include "monitor/events/flight.h"
#include "monitor/sources/source.h"

#include <errno.h>

static void end_watch(struct range *watch)
{
    const struct range gone = *watch;
    watch_remove(watch);
    for (size_t i = 0; i < SOURCES; i++)
        if (sources[i]->unwatch)
            sources[i]->unwatch(&gone);
}

void watches_end(reltap_subscription *subscription)
{
    while (subscription->watches.root)
        end_watch(subscription->watches.root);
}

static void count_down(struct range *watch)
{
    if (watch->count == 1)
        end_watch(watch);
    else if (watch->count < UINT32_MAX)
        watch->count--;
}

/* Gives the pages that a range touches. */
static int check_range(const reltap_subscription *subscription, const void *address,
                       uint64_t length, const char *function, uintptr_t *start, uintptr_t *end)
{
    int result = check_call(subscription, function);
    if (result)
        return result;
    if (!(subscription->abi.flags & RELTAP_SUBSCRIBE_WATCHED))
        return fail(EINVAL, "%s: the subscription is not RELTAP_SUBSCRIBE_WATCHED", function);
    uintptr_t first = untagged((uintptr_t)address);
    *start = page_down(first);
    *end = page_end(first, length);
    if (!length || *end <= first || *end - first < length)
        return fail(EINVAL, "%s: the range at %p is empty or wraps around", function, address);
    return 0;
}

static int add_watch(reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    struct range *watch = watch_add(subscription, start, end);
    if (!watch)
        return fail_with(ENOMEM, "reltap_watch: no memory for another range");
    bool taken = true;
    for (size_t i = 0; i < SOURCES; i++)
        taken &= !sources[i]->watch || sources[i]->watch(watch);
    if (!taken && !(subscription->abi.flags & RELTAP_SUBSCRIBE_PARTIAL)) {
        count_down(watch);
        return fail_with(EAGAIN,
                         "reltap_watch: userfaultfd cannot take that range, or has too many");
    }
    flights_join(subscription, start, end);
    return taken ? 0 : RELTAP_WATCH_PARTIAL;
}

int reltap_watch(reltap_subscription *subscription, const void *address, uint64_t length)
{
    uintptr_t start = 0, end = 0;
    int result = check_range(subscription, address, length, __func__, &start, &end);
    if (result)
        return result;
    EACH_SOURCE(wake);
    watch_lock();
    result = add_watch(subscription, start, end);
    watch_unlock();
    return result;
}

int reltap_unwatch(reltap_subscription *subscription, const void *address, uint64_t length)
{
    uintptr_t start = 0, end = 0;
    int result = check_range(subscription, address, length, __func__, &start, &end);
    if (result)
        return result;
    watch_lock();
    struct range *watch = ranges_find(&subscription->watches, start, end);
    if (watch)
        count_down(watch);
    watch_unlock();
    return watch ? 0 : fail_with(ENOENT, "reltap_unwatch: no watch has exactly those pages");
}

int reltap_sync(reltap_session *session)
{
    int result = check_call(session, __func__);
    if (!result) {
        EACH_SOURCE(wake);
        EACH_SOURCE(sync);
    }
    return result;
}
