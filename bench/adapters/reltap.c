/* reltap, through its public ABI, as a subscriber to watched ranges. */
#include "adapter.h"

#include <reltap/reltap.h>

static reltap_session *session;
static reltap_subscription *subscription;
static release_fn report;

static void on_event(const reltap_event *event, void *data)
{
    report(event->address, event->length);
}

int adapter_start(release_fn on_release)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED |
                                                       RELTAP_SUBSCRIBE_PARTIAL,
                                              .callback = on_event};
    report = on_release;
    int error = reltap_open(NULL, &session);
    if (!error)
        error = reltap_subscribe(session, &options, &subscription);
    if (error)
        adapter_stop();
    return error;
}

int adapter_watch(void *address, size_t length)
{
    int result = reltap_watch(subscription, address, length);
    return result < 0 ? result : 0; /* RELTAP_WATCH_PARTIAL is still a watch */
}

void adapter_sync(void)
{
    reltap_sync(session);
}

int adapter_stop(void)
{
    int error = reltap_close(session);
    if (!error) {
        session = NULL;
        subscription = NULL;
    }
    return error;
}
