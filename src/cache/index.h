/* Finds regions by address.
 *
 * Regions may overlap. Those with the same rights and address tag form a layer, in which none lies
 * wholly inside another. So of a layer's regions that hold a page, the one that starts last also
 * ends last, and serves every get from that page that any of them serves. A layer is a page table
 * that gives this region, the owner, for each page. A block of pages with only one owner takes one
 * slot higher up, even if the owner has only part of it. So the cost of a region grows only with
 * the logarithm of its size, and one that lies far from the others needs no node.
 *
 * One writer, under the cache's lock, stores slots with release, and readers load them with
 * acquire. Nodes and empty layers are reused, so a reader that races with the writer may get any
 * region or none, but it always ends and touches only nodes. */
#ifndef CACHE_INDEX_H
#define CACHE_INDEX_H

#include "cache/region.h"

enum {
    INDEX_GRAIN = 12, /* no page is smaller */
    INDEX_BITS = 7,
    INDEX_SLOTS = 1 << INDEX_BITS,
    INDEX_LEVELS = 3, /* of nodes, below the root */
    INDEX_TOP = INDEX_GRAIN + INDEX_LEVELS * INDEX_BITS,
    INDEX_ROOT_SLOTS = 1 << 15,
    INDEX_NODE = 1 /* is added to a slot that points to a node, and not to a region */
};

/* Higher addresses are not indexed. They have as a rule a tag that `untagged` does not know. */
#define INDEX_LIMIT ((uintptr_t)INDEX_ROOT_SLOTS << INDEX_TOP)

/* A spare node's slots are all 0. */
struct index_node {
    uintptr_t slots[INDEX_SLOTS];
    struct index_node *next_spare;
};

struct layer {
    struct layer *next;
    uint32_t access;
    uintptr_t tag;
    uintptr_t root[INDEX_ROOT_SLOTS]; /* its pages cost nothing until they are written */
    size_t regions;
};

/* All zeros is empty. */
struct index {
    struct layer *layers;
    _Alignas(CACHE_LINE) struct index_node *spare;
    size_t spares;
    struct pool node_pool, layer_pool;
};

static inline struct index_node *index_node_in(uintptr_t slot)
{
    return (struct index_node *)(slot - INDEX_NODE);
}

/* The owner of an address, if it has one. Otherwise NULL, or a region that lies near it. */
static inline struct region *index_find(const struct layer *layer, uintptr_t address)
{
    uintptr_t slot = LOAD(layer->root[(address >> INDEX_TOP) % INDEX_ROOT_SLOTS], ACQUIRE);
#pragma GCC unroll 3
    for (int shift = INDEX_TOP - INDEX_BITS; shift >= INDEX_GRAIN; shift -= INDEX_BITS) {
        if (unlikely(!(slot & INDEX_NODE)))
            return (struct region *)slot;
        slot = LOAD(index_node_in(slot)->slots[(address >> shift) % INDEX_SLOTS], ACQUIRE);
    }
    return unlikely(slot & INDEX_NODE) ? NULL : (struct region *)slot;
}

/* A walk over the regions that overlap a span, during which the caller may remove them. */
struct overlaps {
    const struct layer *layer;
    struct span span;
    uintptr_t below; /* the next region of this layer starts below here */
};

static inline struct overlaps index_overlaps(const struct index *index, struct span span)
{
    span.end = span.end < INDEX_LIMIT ? span.end : INDEX_LIMIT;
    return (struct overlaps){span.start < span.end ? LOAD(index->layers, ACQUIRE) : NULL, span,
                             span.end};
}

/* The walk's next region, or NULL. */
struct region *index_next(struct overlaps *walk);

/* Fails if memory has run out. No region of the same layer may lie inside or around this one. */
bool index_add(struct index *index, struct region *region);
void index_remove(struct index *index, const struct region *region);

/* Empties the index without reading it, so it may have been in the middle of a change. */
void index_abandon(struct index *index);
void index_free(struct index *index);

#endif
