/* The registration cache: pins memory once, and forgets it when it is released.
 *
 * The child of a fork hits nothing that was cached before, and never deregisters what the parent
 * registered. The parent keeps only the regions that are RELTAP_REGION_SURVIVES_FORK.
 */
#ifndef RELTAP_CACHE_H
#define RELTAP_CACHE_H

#include "session.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_cache reltap_cache;

enum reltap_region_flag {
    /* After a fork the parent's addresses still lead to the registered pages. Since ABI 1.2. */
    RELTAP_REGION_SURVIVES_FORK = 1 << 0
};

/* One registration, of whole pages. The library allocates it. */
typedef struct reltap_region {
    uint32_t size;
    uint32_t access; /* bits of the user's choosing, each a right that the registration grants */
    void *address;
    uint64_t length;
    void *handle; /* this and the rest are the register function's to set, and 0 until then */
    uint64_t key;
    uint64_t flags; /* reltap_region_flag. Since ABI 1.2 */
} reltap_region;

/* Registers `address`, `length` and `access`, and returns 0 or a negative errno. After -ENOMEM,
 * -ENOSPC, -ENOBUFS, -EAGAIN, -EMFILE or -EDQUOT the cache evicts and asks again. A message given
 * to reltap_set_error becomes part of the failed get's.
 *
 * Both functions run inside a reltap_cache call (or reltap_close) on the thread that made it, so
 * on many threads at once, but never inside a release and with none of reltap's locks held. They
 * may lock, allocate, free and unmap. They must not call this cache, fork, longjmp out or throw. */
typedef int (*reltap_register_fn)(reltap_region *region, void *data);

/* Ends a registration that nobody holds. Its memory may be gone: do not touch it. If it fails, it
 * says why with reltap_set_error, and the cache logs and counts that. */
typedef void (*reltap_deregister_fn)(const reltap_region *region, void *data);

enum reltap_cache_flag {
    /* Keep nothing: each get registers, and each put deregisters. */
    RELTAP_CACHE_OFF = 1 << 0,
    /* Start a thread that calls reltap_cache_drain whenever there is need, and so also runs the
     * deregister function. It takes a second subscription. The child of a fork has no such thread.
     * Since ABI 1.1. */
    RELTAP_CACHE_DRAIN_THREAD = 1 << 1,
    /* Cache file, shared and device mappings with no check. The caller vouches that no other
     * process or driver cuts their pages, or invalidates them when one does. Since ABI 1.2. */
    RELTAP_CACHE_TRUST_ALL = 1 << 2
};

/* The limits are met by evicting the least recently used. Held regions are never evicted, and may
 * exceed the limits until they are put. */
typedef struct reltap_cache_options {
    uint32_t size;
    uint32_t flags; /* reltap_cache_flag */
    reltap_register_fn register_region;
    reltap_deregister_fn deregister_region;
    void *data;
    uint64_t max_regions; /* default: no limit */
    uint64_t max_bytes;   /* default: no limit */
    /* Regions start and end on multiples of this power of two, for a device with larger pages. A
     * get then counts as asking for its rights on all of the aligned range. Default and least: the
     * page size. Since ABI 1.1. */
    uint64_t alignment;
} reltap_cache_options;

/* Too little coverage is no failure: the cache then keeps nothing, and says why in the session's
 * log and in its statistics. It takes the loader's lock, and one of the process's 64
 * subscriptions: past those it gives -ENOSPC. */
RELTAP_API int reltap_cache_open(reltap_session *session, const reltap_cache_options *options,
                                 reltap_cache **cache);

/* Deregisters every region, held or not. No other call on the cache may be running or follow.
 * NULL is accepted. */
RELTAP_API int reltap_cache_close(reltap_cache *cache);

/* Holds a region that covers the range with at least `access`. It may be wider and grant more, but
 * has no right on any page for which no get asked it. Its address has the tag that `address` has.
 * A hit takes no lock. If registering fails, this returns that error.
 * The first get after coverage is lost, or in the child of a fork, takes the loader's lock.
 *
 * The region stays registered and unchanged until it is put, even if its memory is released. */
RELTAP_API int reltap_cache_get(reltap_cache *cache, const void *address, uint64_t length,
                                uint32_t access, const reltap_region **region);

/* A get that never registers: where that would miss, this gives -ENOENT and counts nothing. Since
 * ABI 1.1. */
RELTAP_API int reltap_cache_lookup(reltap_cache *cache, const void *address, uint64_t length,
                                   uint32_t access, const reltap_region **region);

/* Ends one get or lookup, from any thread. */
RELTAP_API int reltap_cache_put(reltap_cache *cache, const reltap_region *region);

/* Forgets the regions that overlap the range. Those that nobody holds are deregistered now, the
 * others by their last put. */
RELTAP_API int reltap_cache_invalidate(reltap_cache *cache, const void *address, uint64_t length);

/* Forgets every region, as reltap_cache_invalidate does. A cache that lacks coverage also asks for
 * it again, which takes the loader's lock. */
RELTAP_API int reltap_cache_flush(reltap_cache *cache);

/* Deregisters the regions whose memory has been released and that nobody holds. A get, a put and
 * most other calls do so too, so this is for a cache that may lie idle. Since ABI 1.1. */
RELTAP_API int reltap_cache_drain(reltap_cache *cache);

/* Returns a descriptor that polls as readable while reltap_cache_drain has work, and now and then
 * when it has none. Do not read or close it. The child of a fork must ask again, and gets its own.
 * Since ABI 1.1. */
RELTAP_API int reltap_cache_descriptor(reltap_cache *cache);

typedef struct reltap_cache_statistics {
    uint32_t size;
    uint32_t caching; /* 0 if every get registers, for the reason below */
    uint64_t regions; /* registered now, held or not */
    uint64_t bytes;
    uint64_t hits; /* this and the rest count from reltap_cache_open */
    uint64_t misses;
    uint64_t uncached; /* misses whose region could not be kept */
    uint64_t registrations;
    uint64_t deregistrations;
    uint64_t failures;      /* calls of the register function that failed */
    uint64_t merges;        /* regions replaced by one with more pages or rights */
    uint64_t evictions;     /* regions given up for a limit or a failure */
    uint64_t invalidations; /* regions forgotten for a release, fork, flush or invalidate */
    uint64_t overflows;     /* times that too many releases were pending, so all was forgotten */
    char reason[256];
    /* The rest are since ABI 1.2. */
    uint64_t refused; /* misses on memory that others can cut and that cannot be checked */
    uint64_t failed_deregistrations;
} reltap_cache_statistics;

/* Does the work that is pending, as a get would, and then counts. */
RELTAP_API int reltap_cache_get_statistics(reltap_cache *cache,
                                           reltap_cache_statistics *statistics);

#ifdef __cplusplus
}
#endif
#endif
