/* reltap, through its public ABI, as a subscriber to watched ranges. With BUSY set, it is one of
 * three that each watch 10,000 ranges already, as a cache, a plugin and a transport might. */
#include "adapter.h"

#include <errno.h>
#include <reltap/reltap.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef BUSY
#define BUSY 0
#endif

enum { SUBSCRIBERS = BUSY ? 3 : 1, WATCHES = BUSY ? 30000 : 0 };

static reltap_session *session;
static reltap_subscription *subscription;
static release_fn report;

static void on_event(const reltap_event *event, void *data)
{
    report(event->address, event->length);
}

/* Every other page of one mapping, by turns. */
static int watch_many(reltap_subscription *const *subscriptions)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *area = mmap(NULL, 2 * page * WATCHES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int result = area == MAP_FAILED ? -errno : 0;
    for (int i = 0; i < WATCHES && result >= 0; i++)
        result = reltap_watch(subscriptions[i % SUBSCRIBERS], area + 2 * page * i, page);
    return result < 0 ? result : 0;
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
    reltap_subscription *subscriptions[SUBSCRIBERS] = {0};
    for (int i = 0; i < SUBSCRIBERS && !error; i++)
        error = reltap_subscribe(session, &options, &subscriptions[i]);
    subscription = subscriptions[SUBSCRIBERS - 1];
    if (BUSY && !error)
        error = watch_many(subscriptions);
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
