/* The allocator's functions, and the allocator behind a given slot. Needs patcher_run. */
#ifndef MONITOR_ALLOC_ALLOCATOR_H
#define MONITOR_ALLOC_ALLOCATOR_H

#include "patcher/chains/hooks.h"

/* By parameters. Those of new and delete stand for variants that have up to three. */
enum allocator_kind {
    KIND_MALLOC,
    KIND_CALLOC,
    KIND_REALLOC,
    KIND_REALLOCARRAY,
    KIND_MEMALIGN,
    KIND_POSIX_MEMALIGN,
    KIND_VALLOC,
    KIND_FREE,
    KIND_FREE_SIZED,
    KIND_NEW,
    KIND_NEW_ALIGNED,
    KIND_DELETE,
    KIND_DELETE_SIZED,
    KINDS
};

/* Every hook takes three words, as many as any of these functions has, then link and caller. */
enum { ALLOCATOR_WORDS = 3, ALLOCATOR_FUNCTIONS = 32 };

static inline void *allocator_next(const reltap_link *link, uintptr_t a, uintptr_t b, uintptr_t c)
{
    return ((void *(*)(uintptr_t, uintptr_t, uintptr_t))link->next)(a, b, c);
}

/* One purpose's hooks on all of them. */
struct allocator_hooks {
    reltap_function by_kind[KINDS]; /* NULL for a kind that is left alone */
    int64_t priority;
    bool bound; /* link->data is the struct allocator behind the call, or NULL */
    struct hook hooks[ALLOCATOR_FUNCTIONS];
};

/* Takes effect at the next patcher_commit. */
int allocator_hooks_set(struct allocator_hooks *set, bool wanted);

/* Any of these may be NULL. An operator new or delete that only forwards to malloc or free has no
 * allocator behind it. */
struct allocator {
    size_t (*usable_size)(void *block);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void (*free)(void *block);
    bool checks_pairs; /* it objects to deleting what new did not make */
    struct allocator *next;
};

/* Whether the process's malloc makes system calls of its own, which no hook sees. */
bool allocator_is_opaque(void);

/* Whether it has a sized delete or free of its own, which must be told the size class. */
bool allocator_trusts_sizes(void);

/* Whether the extent of its blocks can be learned. */
bool allocator_tells_sizes(void);

#endif
