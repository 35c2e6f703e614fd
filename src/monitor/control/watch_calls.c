/* The calls that watch ranges, and that wait for late sources. */
#include "monitor/control/watch_calls.h"

#include "base/error.h"
#include "monitor/control/fork.h"
#include "monitor/sources/file_cuts.h"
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

static bool takes_pages(const struct pending *release, void *unused)
{
    return !release->inode || file_cut_reaches(release);
}

/* The watcher's second step in release.h. */
static bool is_being_released(const reltap_subscription *subscription, struct span span)
{
    enum { WATCHES_BETWEEN_PRUNINGS = 64 };
    static unsigned watches;
    if (++watches % WATCHES_BETWEEN_PRUNINGS == 0)
        pending_prune();
    return !(subscription->abi.flags & RELTAP_SUBSCRIBE_AGAIN) &&
           pending_any(span, takes_pages, NULL);
}

/* Gives -EBUSY, and leaves no watch, if it meets a release and `may_wait`. */
static int add_watch(reltap_subscription *subscription, struct span span, bool may_wait)
{
    struct range *watch = watch_add(subscription, span.start, span.end);
    if (!watch)
        return fail_with(ENOMEM, "reltap_watch: no memory for another range");
    bool raced = is_being_released(subscription, span), taken = !raced;
    if (raced && may_wait) {
        count_down(watch);
        return -EBUSY;
    }
    for (size_t i = 0; i < SOURCES; i++)
        taken &= !sources[i]->watch || sources[i]->watch(watch);
    if (taken || subscription->abi.flags & RELTAP_SUBSCRIBE_PARTIAL)
        return taken ? 0 : RELTAP_WATCH_PARTIAL;
    count_down(watch);
    return fail_with(
        EAGAIN,
        raced ? "reltap_watch: that range is being released"
              : "reltap_watch: userfaultfd cannot take that range, or has heard a madvise of it");
}

/* As a rule a release that is in the way has been made, and its thread has yet to run again. But it
 * may be waiting for a lock that our caller holds, so the wait has an end. */
int reltap_watch(reltap_subscription *subscription, const void *address, uint64_t length)
{
    enum { PATIENCE = 100 };
    struct span span = {0};
    int result = check_range(subscription, address, length, __func__, &span.start, &span.end);
    if (result)
        return result;
    process_notice_fork();
    EACH_SOURCE(wake);
    for (unsigned steps = 0;; sys_pause(&steps)) {
        watch_lock();
        result = add_watch(subscription, span, steps < PATIENCE);
        watch_unlock();
        if (result != -EBUSY)
            return result;
    }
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
        process_catch_up();
        EACH_SOURCE(sync);
    }
    return result;
}
