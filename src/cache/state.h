/* All that a cache holds. */
#ifndef CACHE_STATE_H
#define CACHE_STATE_H

#include "base/fork.h"
#include "base/trust.h"
#include "cache/index.h"
#include "cache/lru.h"

#include <pthread.h>
#include <reltap/backlog.h>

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
    /* The fork_generation of the process whose regions these are. A child believes nothing here
     * until it has rebuilt the cache under the lock, and stored its own. */
    _Atomic uint32_t generation;
    _Atomic uint32_t epoch; /* counts the times that the lock was taken */
    struct index index;

    /* A fork_generation, above the count of the forks that are under way in that process. While
     * there are any, no new region is kept. */
    _Atomic uint64_t forks;
    atomic_bool forked; /* the next drain is to forget the regions that do not survive a fork */
    _Atomic uint64_t unfit_hits; /* that regions have counted, but that served no get */

    /* No release takes the lock, and none of the user's code runs under it. */
    struct fork_lock lock;
    struct pool region_pool;
    struct region *spare;
    struct region *retired; /* to be deregistered by whoever has the lock, after dropping it */
    size_t deregistering;   /* regions that are retired or being deregistered */
    struct lru lru;
    reltap_cache_statistics statistics; /* without the hits that regions still count */

    struct drain_thread {
        reltap_subscription *subscription; /* NULL unless a thread was asked for */
        pthread_t thread;
        uint32_t generation; /* of the process that the thread runs in, or 0 */
        atomic_bool stopping;
    } drain_thread;
};

static inline bool is_inherited(const reltap_cache *cache)
{
    return cache->generation != fork_generation();
}

static inline uint32_t forks_in(uint64_t forks)
{
    return forks >> 32 == fork_generation() ? (uint32_t)forks : 0;
}

#endif
