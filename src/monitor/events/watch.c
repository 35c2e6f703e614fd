#include "monitor/events/watch.h"

#include "base/debug.h"
#include "base/error.h"
#include "base/fork_lock.h"
#include "monitor/sources/kernel.h"

#include <errno.h>

#define NO_PAGE 1

uintptr_t watch_starts[];

static struct fork_lock lock;
static struct range_pool pool;
static struct range whole = {.end = UINTPTR_MAX, .reach = UINTPTR_MAX, .highest = UINTPTR_MAX};

static bool torn;

void watch_lock(void)
{
    if (fork_lock_take(&lock))
        return;
    torn = true;
    /* Some tree is torn. Those who watch lose their watches, and hear everything instead. */
    for (uint64_t set = watchers; set; set &= set - 1) {
        first_of(set)->watches = (struct ranges){.root = &whole};
        first_of(set)->shown.watches = 0;
    }
    statistics.watches = 0;
    pool = (struct range_pool){0};
}

void watch_unlock(void)
{
    fork_lock_give(&lock);
}

bool watches_in_child(void)
{
    watch_lock();
    bool intact = !torn;
    torn = false;
    watch_unlock();
    return intact;
}

static void count(reltap_subscription *subscription, int change)
{
    subscription->shown.watches += change;
    STORE(statistics.watches, statistics.watches + change, RELAXED);
    STORE(statistics.watch_bytes, pool.bytes, RELAXED);
}

static void remove_watch(reltap_subscription *subscription, struct range *node)
{
    uintptr_t start = node->start, end = node->end;
    bool registered = node->value;
    if (*watch_bucket(start) == start)
        STORE(*watch_bucket(start), NO_PAGE, RELAXED);
    ranges_remove(&subscription->watches, &pool, node);
    count(subscription, -1);
    if (registered)
        kernel_unwatch(start, end);
}

void watches_open(reltap_subscription *subscription, bool everything)
{
    STORE(*watch_bucket(0), NO_PAGE, RELAXED); /* where the initial 0 would mean something */
    STORE(subscription->watches.root, everything ? &whole : NULL, RELEASE);
}

void watches_close(reltap_subscription *subscription)
{
    watch_lock();
    for (struct range *root; (root = subscription->watches.root) && root != &whole;)
        remove_watch(subscription, root);
    watch_unlock();
}

bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument)
{
    bool steady = true;
    for (uint64_t set = LOAD(watchers, ACQUIRE); set; set &= set - 1)
        steady &= ranges_visit(&first_of(set)->watches, start, end, visit, argument);
    return steady;
}

static int check_watch(const reltap_subscription *subscription, const void *address,
                       uint64_t length, const char *function)
{
    int result = check_call(subscription, function);
    if (result)
        return result;
    if (!(subscription->shown.flags & RELTAP_SUBSCRIBE_WATCHED))
        return fail(EINVAL, "%s: the subscription is not RELTAP_SUBSCRIBE_WATCHED", function);
    uintptr_t start = (uintptr_t)address, end = page_end(start, length);
    if (!length || end <= start || end - start < length)
        return fail(EINVAL, "%s: the range at %p is empty or wraps around", function, address);
    return 0;
}

static void end_watch(reltap_subscription *subscription, struct range *node)
{
    if (node->count < UINT32_MAX && !--node->count)
        remove_watch(subscription, node);
}

static int without_kernel(const reltap_subscription *subscription)
{
    if (subscription->shown.flags & RELTAP_SUBSCRIBE_PARTIAL)
        return RELTAP_WATCH_PARTIAL;
    return fail_with(EAGAIN, "reltap_watch: userfaultfd cannot take that range, or has too many");
}

static int add_watch(reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    if (subscription->watches.root == &whole)
        return kernel_is_running() ? without_kernel(subscription) : 0;
    struct range *node = ranges_add(&subscription->watches, &pool, start, end);
    if (!node)
        return fail_with(ENOMEM, "reltap_watch: no memory for another range");
    if (!node->count)
        count(subscription, 1);
    node->count += node->count < UINT32_MAX; /* one that saturates lasts for good */
    STORE(*watch_bucket(start), start, RELAXED);
    int result = kernel_watch(node) ? 0 : without_kernel(subscription);
    if (result < 0)
        end_watch(subscription, node);
    return result;
}

int reltap_watch(reltap_subscription *subscription, const void *address, uint64_t length)
{
    int result = check_watch(subscription, address, length, __func__);
    if (result)
        return result;
    watch_lock();
    result = add_watch(subscription, page_down((uintptr_t)address),
                       page_end((uintptr_t)address, length));
    watch_unlock();
    return result;
}

int reltap_unwatch(reltap_subscription *subscription, const void *address, uint64_t length)
{
    int result = check_watch(subscription, address, length, __func__);
    if (result || LOAD(subscription->watches.root, RELAXED) == &whole)
        return result;
    watch_lock();
    struct range *node = ranges_find(&subscription->watches, page_down((uintptr_t)address),
                                     page_end((uintptr_t)address, length));
    if (node)
        end_watch(subscription, node);
    watch_unlock();
    return node ? 0 : fail_with(ENOENT, "reltap_unwatch: no watch has exactly those pages");
}

int reltap_sync(reltap_session *session)
{
    int result = check_call(session, __func__);
    if (!result)
        kernel_sync();
    return result;
}
