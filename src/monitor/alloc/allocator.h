/* The allocator's functions, and the allocator behind a given slot. Needs patcher_run. */
#ifndef MONITOR_ALLOC_ALLOCATOR_H
#define MONITOR_ALLOC_ALLOCATOR_H

#include "patcher/chains/hooks.h"
#include "patcher/objects/objects.h"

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
enum { ALLOCATOR_WORDS = 3, ALLOCATOR_FUNCTIONS = 82 };

static inline void *allocator_next(const reltap_link *link, uintptr_t a, uintptr_t b, uintptr_t c)
{
    return ((void *(*)(uintptr_t, uintptr_t, uintptr_t))link_next(link))(a, b, c);
}

/* One purpose's hooks on all of them. */
struct allocator_hooks {
    reltap_function by_kind[KINDS]; /* NULL for a kind that is left alone */
    int64_t priority;
    bool bound; /* link->data is the struct allocator behind the call, or NULL */
    void *(*bind)(const struct hook *hook, void *original); /* or else what this gives */
    bool (*suits_operator)(const void *original); /* if set, which of C++'s operators to hook */
    bool standard_only; /* leave alone the names that only some allocators have */
    struct hook hooks[ALLOCATOR_FUNCTIONS];
};

/* Takes effect at the next patcher_commit. */
int allocator_hooks_set(struct allocator_hooks *set, bool wanted);

/* One hook of ours on an allocator's function. */
struct hook allocator_hook(const char *symbol, reltap_function function, int64_t priority);

/* An operator new or delete that only forwards to malloc or free has no allocator behind it. */
struct allocator {
    size_t (*usable_size)(void *block); /* may be NULL */
    struct allocator *next;
};

/* The object whose `free` the program calls, or NULL. */
const struct object *allocator_of_process(void);

/* The object whose own function of that name `original` is. NULL if it is another interposer's. */
const struct object *allocator_definer(const char *symbol, const void *original);

/* Whether a function lies in an allocator. Any library may use a name that no standard reserves,
 * such as vfree, for something else. */
bool allocator_owns(const void *function);

/* For these `object` may be NULL. */
bool allocator_defines(const struct object *object, const char *symbol);
bool allocator_is_sanitizer(const struct object *object);
bool allocator_frees_by_size(const struct object *object);
/* Its new and delete pass to libc's functions, with no header and no use for the size. */
bool allocator_is_cxx_runtime(const struct object *object);

/* Whether the process's malloc makes system calls of its own, which no hook sees. */
bool allocator_is_opaque(void);

/* Whether the extent of its blocks can be learned. */
bool allocator_tells_sizes(void);

#endif
