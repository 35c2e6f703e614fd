/* All that a cache holds. */
#ifndef CACHE_STATE_H
#define CACHE_STATE_H

#include "base/trust.h"
#include "cache/index.h"
#include "cache/lru.h"

#include <pthread.h>
#include <reltap/backlog.h>
#include <sys/types.h>

struct reltap_cache {
    /* Fixed once open. In `options`, every default has been filled in. */
    reltap_session *session;
    reltap_subscription *subscription;
    reltap_backlog *backlog;
    reltap_cache_options options;

    /* A callback adds to the backlog, and only then counts itself in `pending`. A drain, under the
     * lock, reads `pending` first and subtracts that much only when it has finished. So while
     * `pending` is 0, every callback that has returned has had its effect, and the index can be
     * believed. Sequentially consistent. */
    _Alignas(CACHE_LINE) _Atomic uint64_t pending;
    struct trust trust;
    _Atomic uint32_t epoch; /* counts the times that the lock was taken */
    struct index index;

    /* While any fork is under way no region is kept. The lock is not held across one, since a
     * program's fork handler may want a lock under which the cache is being called. */
    _Atomic unsigned forks;
    _Atomic pid_t forker; /* stored before `forks` rises */

    /* No release takes the lock, and none of the user's code runs under it. */
    pthread_mutex_t lock;
    bool inherited; /* the rest is still as a fork left it in this child */
    struct pool region_pool;
    struct region *spare;
    struct region *doomed; /* to be deregistered by whoever has the lock, after dropping it */
    size_t dying;          /* regions that are doomed or being deregistered */
    struct lru lru;
    reltap_cache_statistics statistics; /* without the hits that regions still count */

    struct drain_thread {
        reltap_subscription *subscription; /* NULL unless a thread was asked for */
        pthread_t thread;
        pid_t process; /* that the thread runs in, or 0 */
        atomic_bool stopping;
    } drain_thread;
};

#endif
