/* A set of address ranges that may overlap, for one writer at a time and readers with no lock.
 *
 * It is an AVL tree ordered by (start, end). Readers are safe because nodes come from a pool that
 * is never unmapped, and because no store ever closes a cycle, so a walk ends even if it has
 * interrupted the writer. They are right because of `version`, a sequence count that is odd
 * during a change: a reader that finds it odd or moved on knows to distrust what it saw. Readers
 * write nothing. */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include "base/pool.h"
#include "base/span.h"
#include "base/sys.h"

enum { RANGES_DEEPEST = 64 };

struct range {
    uintptr_t start, end;
    struct range *child[2]; /* left and right */
    uintptr_t highest;      /* the highest end in this whole subtree */
    void *value;            /* the user's */
    uint32_t count;         /* the user's */
    uint8_t marks;          /* the user's */
    int8_t lean;            /* the right subtree's height less the left one's */
};

struct ranges {
    struct range *root;
    uint64_t version;
};

/* Sets that share a pool share a writer. */
struct range_pool {
    struct pool nodes;
    struct range *free;
};

/* Returns the node for exactly this range, adding one with no value, count or marks if need be.
 * NULL if memory has run out. It does not use malloc. */
struct range *ranges_add(struct ranges *set, struct range_pool *pool, uintptr_t start,
                         uintptr_t end);
struct range *ranges_find(const struct ranges *set, uintptr_t start, uintptr_t end);
void ranges_remove(struct ranges *set, struct range_pool *pool, struct range *node);

/* Calls `visit`, in order, for the nodes that overlap a range. Returns false if a change got in
 * the way, in which case it may have been shown too few, or ones that are not in the set. */
typedef void range_fn(struct range *node, void *argument);
bool ranges_visit(const struct ranges *set, uintptr_t start, uintptr_t end, range_fn *visit,
                  void *argument);

/* The lowest address from `address` on that is in a range, or UINTPTR_MAX if there is none. If a
 * change got in the way, `address` itself. */
uintptr_t ranges_next(const struct ranges *set, uintptr_t address);

/* For a set whose ranges never overlap: whether a span touches none. The caller must know by other
 * means that no change got in the way. */
static inline bool ranges_disjoint_miss(const struct ranges *set, struct span span)
{
    const struct range *node = LOAD(set->root, ACQUIRE);
    for (int steps = RANGES_DEEPEST; node;) {
        if (span.end <= LOAD(node->start, ACQUIRE))
            node = LOAD(node->child[0], ACQUIRE);
        else if (span.start >= LOAD(node->end, ACQUIRE))
            node = LOAD(node->child[1], ACQUIRE);
        else
            return false;
        if (!--steps)
            return false;
    }
    return true;
}

/* For the writer: the first part of a range that no node with one of `marks` covers. If there is
 * none, its start is not below its end. */
struct span ranges_first_gap(const struct ranges *set, struct span range, uint8_t marks);

/* Recovers from a writer that a fork cut short. The caller empties the pool's sets first. Each node
 * goes back in the set that `set_of` gives, or is freed if that is NULL. */
void ranges_rebuild(struct range_pool *pool, struct ranges *(*set_of)(const struct range *));

#endif
