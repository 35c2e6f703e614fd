#include "listener.h"

#include <reltap/reltap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static reltap_session *session;
static atomic_uint first_source;

static void on_release(const reltap_event *event, void *data)
{
    unsigned none = 0;
    if (!(event->flags & RELTAP_FLAG_CONSERVATIVE))
        atomic_compare_exchange_strong(&first_source, &none, event->source);
}

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "listener: %s\n", reltap_error());
        exit(1);
    }
}

int listener_start(uintptr_t address, uint64_t length)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_RELEASE,
        .flags = RELTAP_SUBSCRIBE_WATCHED,
        .callback = on_release,
    };
    reltap_subscription *subscription;
    first_source = 0;
    check(reltap_open(NULL, &session));
    check(reltap_subscribe(session, &options, &subscription));
    check(reltap_watch(subscription, (void *)address, length));
    return 0;
}

const char *listener_stop(void)
{
    check(reltap_sync(session));
    check(reltap_close(session));
    switch (atomic_load(&first_source)) {
    case RELTAP_SOURCE_RELOC:
        return "reloc";
    case RELTAP_SOURCE_SITE:
        return "site";
    case RELTAP_SOURCE_KERNEL:
        return "kernel";
    default:
        return "none";
    }
}

/* The native methods of Release.java. */
void Java_Release_start(void *environment, void *type, int64_t address, int64_t length)
{
    listener_start((uintptr_t)address, (uint64_t)length);
}

uint8_t Java_Release_stopAndHeard(void *environment, void *type)
{
    listener_stop();
    return first_source != 0;
}
