/* A library that monitors from its constructor to its destructor, with the loader's lock held. */
#include <reltap/reltap.h>
#include <stdlib.h>

static reltap_session *session;
int releases_heard;

static void count(const reltap_event *event, void *data)
{
    __atomic_fetch_add(&releases_heard, 1, __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void construct(void)
{
    const reltap_subscribe_options options = {
        sizeof options, RELTAP_EVENT_RELEASE, 0, 0, count, NULL};
    reltap_subscribe_options watching = options;
    watching.flags = RELTAP_SUBSCRIBE_WATCHED;
    reltap_subscription *subscription;
    reltap_coverage coverage = {.size = sizeof coverage};
    if (reltap_open(NULL, &session) || reltap_subscribe(session, &options, NULL) ||
        reltap_subscribe(session, &watching, &subscription) ||
        reltap_get_coverage(subscription, &coverage) || !(coverage.ways & RELTAP_WAY_IMPORTED))
        abort();
}

__attribute__((destructor)) static void destruct(void)
{
    if (reltap_close(session))
        abort();
}
