/* The cache's state, and the bookkeeping that is done under its lock.
 *
 * A release is heard before it happens, so pages that were announced can still be pinned. What
 * keeps them out of the cache is that a region enters the index, watched, before it is registered,
 * and reaches beyond its caller's pages only over regions that are still in the index. Whatever
 * is posted about those pages, at any moment, therefore finds it. */
#ifndef CACHE_LEDGER_H
#define CACHE_LEDGER_H

#include "cache/index.h"
#include "cache/lru.h"
#include "cache/pending.h"
#include "monitor/session/session.h"

#include <pthread.h>
#include <reltap/events.h>
#include <sys/types.h>

struct reltap_cache {
    /* Fixed once open. */
    struct owned owned;
    reltap_session *session;
    reltap_subscription *subscription;
    reltap_cache_options options;

    /* Every hit reads these, and the index. */
    _Atomic bool late;      /* some releases are heard only after reltap_sync */
    _Atomic uint64_t epoch; /* counts visits */
    struct pending pending;
    struct index index;

    /* Forks under way. Meanwhile nothing is kept and no watch is touched, since that would wait for
     * the fork. Nor is the lock held across one: a program's fork handler may want a lock under
     * which the cache is being called. */
    _Alignas(CACHE_LINE) _Atomic unsigned forks;
    _Atomic pid_t forker; /* stored before `forks` rises */

    /* No release takes the lock, and none of the user's code runs under it. */
    pthread_mutex_t lock;
    struct arena arena;
    struct slab *_Atomic slabs;
    struct region *spare;
    struct lru lru;
    bool old_watches;                   /* some are left over from a fork */
    size_t dying;                       /* regions that some thread is deregistering */
    _Atomic uint64_t doubts, answered;  /* see trust.h */
    reltap_cache_statistics statistics; /* without the hits that regions still count */
};

/* One stay under the lock. */
struct visit {
    reltap_cache *cache;
    struct region *doomed;
    bool forking;
    int cancel_state;
};

/* In the child of a fork, while it has one thread: disowns all that is the parent's. */
void ledger_note_child(reltap_cache *cache);

/* Takes the lock and does the pending work. */
struct visit ledger_enter(reltap_cache *cache);

/* Drops the lock, and then deregisters what the visit doomed. */
void ledger_leave(struct visit *visit);

/* A visit for the pending work alone. */
void ledger_settle(reltap_cache *cache);

/* A region that is held once, counted against the limits and not yet registered, or NULL. */
struct region *ledger_new_region(struct visit *visit, struct span span, uint32_t access);

/* Watches a new region and puts it in the index, in place of those that it overlaps. Fails, having
 * changed nothing, if its releases cannot all be heard. */
bool ledger_index(struct visit *visit, struct region *region);

/* Does what a last put leaves to do, if that is still to be done. It is harmless on any region. */
void ledger_review(struct visit *visit, struct region *region);

/* Gives up a new region that was not registered. */
void ledger_abandon(struct visit *visit, struct region *region);

void ledger_invalidate(struct visit *visit, struct span span);
void ledger_invalidate_all(struct visit *visit);

/* Dooms every region that this process has registered, held or not. */
void ledger_doom_all(struct visit *visit);

/* Evicts the least recently used of the regions that nobody holds, if there is one. */
bool ledger_evict(struct visit *visit);

/* Evicts until the limits are met or all that is left is held. */
void ledger_trim(struct visit *visit);

uint64_t ledger_count_hits(const struct visit *visit);

#endif
