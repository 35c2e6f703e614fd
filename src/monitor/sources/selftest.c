#include "monitor/sources/selftest.h"

#include "monitor/events/dispatch.h"
#include "monitor/events/watch.h"

static reltap_subscription *subscription;
static unsigned heard_from;

/* Another thread may be given the page's address as soon as it is free, and release that. */
static void on_release(const reltap_event *event, void *tester)
{
    if (this_thread == tester || event->source == RELTAP_SOURCE_KERNEL)
        __atomic_or_fetch(&heard_from, event->source, __ATOMIC_RELAXED);
}

bool selftest_begin(void)
{
    const reltap_subscribe_options options = {
        .flags = RELTAP_SUBSCRIBE_WATCHED, .callback = on_release, .data = this_thread};
    selftest_end();
    if ((subscription = subscription_take(&options, "reltap self-test", 0))) {
        watch_lock();
        audience_set_events(subscription, RELTAP_EVENT_RELEASE);
        watch_unlock();
    }
    return subscription;
}

static void unwatch(void)
{
    watch_lock();
    if (subscription->watches.root)
        watch_remove(subscription->watches.root);
    watch_unlock();
}

void selftest_end(void)
{
    if (!subscription)
        return;
    unwatch();
    watch_lock();
    audience_set_events(subscription, 0);
    watch_unlock();
    dispatch_finish(subscription);
    subscription_give_back(__atomic_exchange_n(&subscription, NULL, __ATOMIC_RELAXED));
}

void selftest_expect(const void *address)
{
    uintptr_t page = page_down(untagged((uintptr_t)address));
    STORE(heard_from, 0, RELAXED);
    this_thread->scratch_audience = bit_of(subscription);
    this_thread->scratch_page = page;
    watch_lock();
    watch_add(subscription, page, page + page_size());
    watch_unlock();
}

bool selftest_heard(unsigned sources)
{
    this_thread->scratch_page = 0;
    unwatch();
    return LOAD(heard_from, RELAXED) & sources;
}
