/* The block that a debugger or patch-audit reads from outside the process.
 *
 * Each copy of libreltap exports one, as `reltap_debug`. Its pointers are addresses in that
 * process. A program reads its own through dlsym on the library's handle: naming it would make the
 * linker take a copy, which never changes. It changes while it is read, so bound every walk and
 * expect a read to fail.
 *
 * It shows the library's insides, so it is kept as it is only while `version` is: check that.
 */
#ifndef RELTAP_DEBUG_H
#define RELTAP_DEBUG_H

#include "coverage.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELTAP_DEBUG_VERSION 1

/* One hook in a route's chain. */
typedef struct reltap_debug_hook {
    uint32_t size;
    int32_t priority;
    struct reltap_debug_hook *next;
    reltap_function function;
    const char *owner; /* a plugin's or session's name, or "reltap" */
} reltap_debug_hook;

/* A slot that holds `stub` runs `hooks` in order, and then `original`. */
typedef struct reltap_debug_route {
    uint32_t size;
    uint32_t reserved;
    struct reltap_debug_route *next;
    const char *symbol;
    reltap_function stub;
    reltap_function original;
    reltap_debug_hook *hooks; /* NULL when calls only pass through */
} reltap_debug_route;

/* A system call that is or was redirected: `length` bytes at `address` jump to `stub`. On x86-64
 * most have a second entry, of length 2: a short jump in place of the instruction, to the first. */
typedef struct reltap_debug_site {
    uint32_t size;
    uint32_t active;
    struct reltap_debug_site *next;
    void *address;
    void *stub;
    uint32_t length;
    uint32_t number; /* of the system call, or all ones for any, in syscall() */
} reltap_debug_site;

/* Each of the block's `subscription_count` places has one, in use or not. */
typedef struct reltap_debug_subscription {
    uint32_t size;
    uint32_t index;
    struct reltap_debug_subscription *next;
    const char *owner;
    reltap_event_fn callback;
    uint32_t events; /* 0 when the place is free */
    uint32_t flags;
    int32_t priority;
    uint32_t reserved;
    uint64_t watches;
} reltap_debug_subscription;

typedef struct reltap_debug_thread {
    uint32_t size;
    int32_t tid; /* in the process's own pid namespace; the thread may have exited */
    struct reltap_debug_thread *next;
    uint64_t deliveries;
    uint32_t *inside; /* by subscription index: how many of its callbacks the thread is in */
} reltap_debug_thread;

typedef struct reltap_debug_plugin {
    uint32_t size;
    uint32_t state; /* reltap_plugin_state */
    struct reltap_debug_plugin *next;
    const char *name;
    const char *path;
    char detail[256];
} reltap_debug_plugin;

typedef struct reltap_debug_block {
    uint32_t size;
    uint32_t version;
    reltap_debug_route *routes;
    reltap_debug_site *sites;
    reltap_debug_subscription *subscriptions;
    reltap_debug_thread *threads;
    reltap_debug_plugin *plugins;
    /* As last tested, for a subscription to watched ranges. */
    reltap_coverage *coverage;
    /* Its `deliveries` is 0: add up the threads'. */
    reltap_statistics *statistics;
    uint32_t subscription_count;
    uint32_t reserved;
} reltap_debug_block;

RELTAP_API extern reltap_debug_block reltap_debug;

#ifdef __cplusplus
}
#endif
#endif
