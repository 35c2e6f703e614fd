#include "cache/drain_thread.h"

#include "base/error.h"
#include "base/helper_thread.h"
#include "cache/regions.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { END_CHECK_MS = 1000 };

/* The descriptor is asked for each time, since the program may have closed it. The thread also ends
 * when only reltap's threads are left, and if the program sets RLIMIT_NOFILE to 0, under which poll
 * fails. Calls on the cache still drain it then. */
static void *run(void *data)
{
    reltap_cache *cache = data;
    while (!cache->drain_thread.stopping) {
        struct pollfd wakeup = {.fd = reltap_backlog_descriptor(cache->backlog), .events = POLLIN};
        int ready = poll(&wakeup, 1, END_CHECK_MS);
        if (ready > 0)
            regions_settle(cache);
        else if ((ready < 0 && errno != EINTR) || program_has_ended())
            break;
    }
    return NULL;
}

static void stop(void *data)
{
    reltap_cache *cache = data;
    if (cache->drain_thread.generation != fork_generation())
        return;
    cache->drain_thread.stopping = true;
    reltap_backlog_add(cache->backlog, NULL, 1); /* wakes the thread */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_join(cache->drain_thread.thread, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

/* The subscription is there to stop the thread before the session ends the cache's own. */
static void ignore(const reltap_event *event, void *data)
{
}

int drain_thread_start(reltap_cache *cache)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_FORK,
                                              .callback = ignore,
                                              .data = cache,
                                              .on_end = stop};
    int result = reltap_backlog_descriptor(cache->backlog);
    if (result >= 0)
        result = reltap_subscribe(cache->session, &options, &cache->drain_thread.subscription);
    if (result < 0)
        return result;
    result = helper_thread_start(&cache->drain_thread.thread, "reltap/cache", run, cache);
    if (result < 0)
        return fail(-result, "reltap_cache_open: cannot start a thread: %s", strerror(-result));
    cache->drain_thread.generation = fork_generation();
    return 0;
}
