/* Finds the region that holds an address, among regions that do not overlap. It is a page table of
 * three levels, in which a region that covers a whole block takes one slot higher up. */
#ifndef CACHE_INDEX_H
#define CACHE_INDEX_H

#include "cache/region.h"

enum {
    INDEX_GRAIN = 12, /* no page is smaller */
    INDEX_BITS = 13,
    INDEX_SLOTS = 1 << INDEX_BITS,
    INDEX_TOP = INDEX_GRAIN + 2 * INDEX_BITS,
    INDEX_NODE = 1 /* tags a slot that points to a node */
};

/* Higher addresses are not indexed. They are as a rule tagged pointers, which no release names. */
#define INDEX_LIMIT ((uintptr_t)INDEX_SLOTS << INDEX_TOP)

/* One writer, under the cache's lock, stores slots with release, and readers load them with
 * acquire. Empty nodes are reused at any level, so a reader that races with the writer may get any
 * region or none, but always ends and touches only nodes. */
struct index_node {
    _Atomic uintptr_t slots[INDEX_SLOTS];
    size_t used;
    struct index_node *next_spare;
};

/* All zeros is empty. */
struct index {
    struct index_node root;
    struct index_node *spare;
    size_t spares;
};

static inline size_t index_slot(uintptr_t address, unsigned shift)
{
    return address >> shift & (INDEX_SLOTS - 1);
}

/* Needs no lock, but without it the answer is only a candidate. */
static inline struct region *index_find(const struct index *index, uintptr_t address)
{
    const struct index_node *node = &index->root;
#pragma GCC unroll 3
    for (int shift = INDEX_TOP; shift >= INDEX_GRAIN; shift -= INDEX_BITS) {
        uintptr_t entry =
            atomic_load_explicit(&node->slots[index_slot(address, shift)], memory_order_acquire);
        if (!(entry & INDEX_NODE))
            return (struct region *)entry;
        node = (const struct index_node *)(entry - INDEX_NODE);
    }
    return NULL;
}

/* Returns the lowest region that overlaps `rest` and moves `rest` past it, or returns NULL. */
struct region *index_next(const struct index *index, struct span *rest);

/* Makes sure that the next index_add has the memory it needs. */
bool index_reserve(struct index *index, struct arena *arena);
void index_add(struct index *index, struct region *region);
void index_remove(struct index *index, struct region *region);

#endif
