/* A service for plugins: storage for each thread, and a guard against re-entry. Since ABI 1.1.
 *
 * Do not use `__thread` or `thread_local` in a hook or a callback. A plugin is loaded with dlopen,
 * so a thread's first use of such a variable calls malloc, and inside a release or a signal handler
 * that can deadlock on the allocator's lock. (A hook on malloc would recurse too, but reltap leads
 * the loader's calls past it.) The variable is also destroyed before the thread's last events,
 * which come from its destructors and from libc's own clean-up. pthread keys have both faults. */
#ifndef RELTAP_THREADS_H
#define RELTAP_THREADS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One block for each thread. It lasts until the plugin's `close` has returned, and for good if the
 * plugin ever added a typed hook, which may so use it at any time. */
typedef struct reltap_storage reltap_storage;

typedef void (*reltap_block_fn)(void *block, void *data);

typedef struct reltap_storage_options {
    uint32_t size;
    uint32_t bytes; /* of a block, which is aligned to 16; 0 if only the guard is wanted */
    /* Is given a dead thread's block just before it is zeroed for a new thread, so that counts in
     * it can be added up. Runs on the new thread, as a RELEASE callback does. May be NULL. */
    reltap_block_fn retire;
    void *data;
} reltap_storage_options;

#define RELTAP_SERVICE_THREADS "reltap.threads/1"
typedef struct reltap_threads_service {
    uint32_t size;
    uint32_t reserved;
    /* `options` may be NULL. All the other functions are callback-safe and keep errno. */
    int (*open)(reltap_session *, const reltap_storage_options *options, reltap_storage **);
    /* The calling thread's block, zeroed at first and valid from the thread's first event to its
     * last. NULL if memory has run out, and in a hook or callback that `retire` has led to. */
    void *(*get)(reltap_storage *);
    /* As `get`, but gives NULL while the thread is between an `enter` that gave the block and its
     * `leave`: a hook that gets NULL has been called by itself, and should only pass the call on.
     */
    void *(*enter)(reltap_storage *);
    void (*leave)(void *block);
    /* Visits each block that has not been retired. Its thread may be dead, or be writing to it. */
    void (*each)(reltap_storage *, reltap_block_fn visit, void *data);
} reltap_threads_service;

#ifdef __cplusplus
}
#endif
#endif
