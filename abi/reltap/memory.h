/* A service for plugins: memory that may be allocated where malloc may not. Since ABI 1.1. */
#ifndef RELTAP_MEMORY_H
#define RELTAP_MEMORY_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A plugin's memory. All of it is freed once the plugin's `close` has returned or its `open` has
 * failed. But if the plugin ever added a typed hook, which can run later, it is kept for good. */
typedef struct reltap_pool reltap_pool;

#define RELTAP_SERVICE_MEMORY "reltap.memory/1"
typedef struct reltap_memory_service {
    uint32_t size;
    uint32_t reserved;
    /* Gives the plugin's pool, the same one each time. The other functions are callback-safe: they
     * take no lock, raise no event, keep errno, and work in a signal handler and a forked child. */
    int (*open)(reltap_session *, reltap_pool **);
    /* Zeroed and aligned to 16, or NULL. A size is rounded up to a power of two. */
    void *(*allocate)(reltap_pool *, uint64_t bytes);
    /* On any thread. `block` may be NULL. */
    void (*free)(reltap_pool *, void *block);
} reltap_memory_service;

#ifdef __cplusplus
}
#endif
#endif
