/* A set of address ranges that may overlap, for one writer at a time and readers with no lock.
 *
 * It is an AVL tree ordered by (start, end). Readers are safe because nodes come from a pool that
 * is never unmapped, and because no store ever closes a cycle, so a walk ends even if it has
 * interrupted the writer. They are right because of `version`, a sequence count that is odd
 * during a change: a reader that finds it odd or moved on knows to distrust what it saw. Readers
 * write nothing. */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include "base/sys.h"

struct range {
    uintptr_t start;
    uintptr_t reach; /* the highest end of this node and its left subtree */
    struct range *left, *right;
    uintptr_t end;
    uintptr_t highest; /* the highest end of this whole subtree */
    void *value;       /* the user's */
    uint32_t count;    /* the user's */
    int32_t height;
};

struct ranges {
    struct range *root;
    uint64_t version;
};

/* Sets that share a pool share a writer. */
struct range_pool {
    struct range *free, *unused, *unused_end;
    size_t bytes;
};

/* Returns the node for exactly this range, adding one with no value and count if need be. NULL if
 * memory has run out. It does not use malloc. */
struct range *ranges_add(struct ranges *set, struct range_pool *pool, uintptr_t start,
                         uintptr_t end);
struct range *ranges_find(const struct ranges *set, uintptr_t start, uintptr_t end);
void ranges_remove(struct ranges *set, struct range_pool *pool, struct range *node);

/* Calls `visit`, in order, for the nodes that overlap a range. Returns false if a change got in
 * the way, in which case it may have been shown too few, or ones that are not in the set. */
typedef void range_fn(struct range *node, void *argument);
bool ranges_visit(const struct ranges *set, uintptr_t start, uintptr_t end, range_fn *visit,
                  void *argument);

/* False only if nothing in the set overlaps the range. The bounds are read plainly, which saves an
 * instruction each: a torn one is caught like a stale one. */
RACY static inline bool ranges_may_overlap(const struct ranges *set, uintptr_t start, uintptr_t end)
{
    uint64_t version = LOAD(set->version, ACQUIRE);
    const struct range *node = LOAD(set->root, RELAXED);
    while (node) {
        if (end <= node->start)
            node = LOAD(node->left, RELAXED);
        else if (start < node->reach)
            return true;
        else
            node = LOAD(node->right, RELAXED);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return set->version != (version & ~1ULL);
}

#endif
