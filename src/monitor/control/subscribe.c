/* Subscribing and unsubscribing. */
#include "base/debug.h"
#include "base/error.h"
#include "monitor/alloc/events.h"
#include "monitor/control/checks.h"
#include "monitor/control/update.h"
#include "monitor/control/watch_calls.h"
#include "monitor/events/dispatch.h"
#include "monitor/events/watch.h"
#include "monitor/sources/source.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"

#include <errno.h>

struct request {
    reltap_session *session;
    reltap_subscribe_options options;
    reltap_subscription *subscription, **out;
    const char *unheard; /* the allocations that it will not hear */
};

static void set_events(reltap_subscription *subscription, uint32_t events)
{
    watch_lock();
    watches_end(subscription);
    audience_set_events(subscription, events);
    watch_unlock();
}

static int start(void *argument)
{
    struct request *request = argument;
    const reltap_subscribe_options *options = &request->options;
    reltap_subscription *s =
        subscription_take(options, request->session->name, request->session->sources);
    if (!s)
        return fail(ENOSPC, "the process has %d subscriptions already", MAX_SUBSCRIPTIONS);
    request->subscription = s;
    if (request->out)
        *request->out = s;
    /* FORK needs no source, and a child must hear it to reset its locks. */
    set_events(s, options->events & (s->sources ? ALL_EVENTS : RELTAP_EVENT_FORK));
    int result = monitor_update();
    for (const struct object *object = objects_first(); object && !result; object = object->next)
        announce_object(RELTAP_EVENT_LOAD, object, RELTAP_FLAG_REPLAYED, bit_of(s));
    if (!result && s->abi.events & ALLOCATION_EVENTS)
        request->unheard = allocation_events_shortfall();
    return result;
}

static int stop(void *subscription)
{
    set_events(subscription, 0);
    monitor_update();
    return 0;
}

static void end_subscription(struct owned *owned)
{
    reltap_subscription *subscription = CONTAINER(owned, reltap_subscription, owned);
    bool unfenced = subscription->abi.events & ALLOCATION_EVENTS;
    void (*on_end)(void *) = subscription->on_end;
    void *data = subscription->end_data;
    patcher_run(stop, subscription);
    if (unfenced && !thread_is_alone())
        sys_barrier();
    dispatch_finish(subscription);
    checks_end(subscription);
    patcher_lock();
    subscription_give_back(subscription);
    patcher_unlock();
    if (on_end)
        on_end(data);
}

static void add_to_backlog(const reltap_event *event, void *backlog)
{
    bool lost = event->type == RELTAP_EVENT_COVERAGE_LOST;
    reltap_backlog_add(backlog, event->address, lost ? UINT64_MAX : event->length);
}

static int check_options(reltap_subscribe_options *options)
{
    if (options->backlog) {
        const uint32_t events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST;
        if (options->callback || options->events & ~events)
            return fail_with(EINVAL, "reltap_subscribe: a backlog takes releases only, and stands "
                                     "in place of the callback");
        options->callback = add_to_backlog;
        options->events = events;
    }
    if (!options->callback)
        return fail_with(EINVAL, "reltap_subscribe: the options have no callback or backlog");
    if (!options->events || options->events & ~ALL_EVENTS)
        return fail(EINVAL, "reltap_subscribe: events is %#x: give one or more of the bits %#x",
                    options->events, ALL_EVENTS);
    if (options->flags &
        ~(RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL | RELTAP_SUBSCRIBE_AGAIN))
        return fail(EINVAL, "reltap_subscribe: flags %#x are not known", options->flags);
    return 0;
}

int reltap_subscribe(reltap_session *session, const reltap_subscribe_options *options,
                     reltap_subscription **subscription)
{
    struct request request = {.session = session, .out = subscription};
    int result = check_call(session, __func__);
    if (!result)
        result = struct_read(&request.options, sizeof request.options, options,
                             "reltap_subscribe_options");
    if (!result)
        result = check_options(&request.options);
    if (!result)
        result = patcher_run(start, &request);
    if (!result) {
        request.subscription->on_end = request.options.on_end;
        session_own(session, &request.subscription->owned, end_subscription);
        EACH_SOURCE(wake);
        monitor_warn(session);
        if (request.unheard)
            session_log(session, RELTAP_LOG_WARNING, "%s", request.unheard);
    } else if (request.subscription) {
        end_subscription(&request.subscription->owned);
        if (subscription)
            *subscription = NULL;
    }
    return result;
}

int reltap_unsubscribe(reltap_subscription *subscription)
{
    return session_end(subscription ? &subscription->owned : NULL, __func__);
}
