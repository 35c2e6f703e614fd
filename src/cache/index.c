#include "cache/index.h"

/* Each end of a region can need a node at both levels below the root. */
enum { NODES_PER_REGION = 4 };

static uintptr_t block(unsigned shift)
{
    return (uintptr_t)1 << shift;
}

static uintptr_t read_slot(const struct index_node *node, uintptr_t address, unsigned shift)
{
    return atomic_load_explicit(&node->slots[index_slot(address, shift)], memory_order_relaxed);
}

static struct region *first_in(const struct index_node *node, unsigned shift, struct span span)
{
    for (uintptr_t end; span.start < span.end; span.start = end) {
        end = (span.start | (block(shift) - 1)) + 1;
        uintptr_t entry = read_slot(node, span.start, shift);
        if (shift > INDEX_GRAIN && entry & INDEX_NODE) {
            struct span part = {span.start, end < span.end ? end : span.end};
            entry = (uintptr_t)first_in((void *)(entry - INDEX_NODE), shift - INDEX_BITS, part);
        }
        if (entry)
            return (struct region *)entry;
    }
    return NULL;
}

struct region *index_next(const struct index *index, struct span *rest)
{
    if (rest->end > INDEX_LIMIT)
        rest->end = INDEX_LIMIT;
    struct region *region = first_in(&index->root, INDEX_TOP, *rest);
    if (region)
        rest->start = region_span(region).end;
    return region;
}

static void keep_spare(struct index *index, struct index_node *node)
{
    node->next_spare = index->spare;
    index->spare = node;
    index->spares++;
}

static struct index_node *take_spare(struct index *index)
{
    struct index_node *node = index->spare;
    index->spare = node->next_spare;
    index->spares--;
    return node;
}

bool index_reserve(struct index *index, struct arena *arena)
{
    while (index->spares < NODES_PER_REGION) {
        struct index_node *node = arena_allocate(arena, sizeof *node);
        if (!node)
            return false;
        keep_spare(index, node);
    }
    return true;
}

/* Points every slot of the span at `region`, or clears them for NULL. */
static void assign(struct index *index, struct index_node *node, unsigned shift, struct span span,
                   const struct region *region)
{
    for (uintptr_t end; span.start < span.end; span.start = end) {
        end = (span.start | (block(shift) - 1)) + 1;
        struct span part = {span.start, end < span.end ? end : span.end};
        uintptr_t before = read_slot(node, span.start, shift), after = (uintptr_t)region;
        if (shift > INDEX_GRAIN && part.end - part.start < block(shift)) {
            struct index_node *child = before ? (void *)(before - INDEX_NODE) : take_spare(index);
            assign(index, child, shift - INDEX_BITS, part, region);
            after = child->used ? (uintptr_t)child + INDEX_NODE : 0;
            if (!after)
                keep_spare(index, child);
        }
        if (after == before)
            continue; /* every hit reads the upper slots */
        node->used += after ? 1 : -1;
        atomic_store_explicit(&node->slots[index_slot(span.start, shift)], after,
                              memory_order_release);
    }
}

void index_add(struct index *index, struct region *region)
{
    assign(index, &index->root, INDEX_TOP, region_span(region), region);
}

void index_remove(struct index *index, struct region *region)
{
    assign(index, &index->root, INDEX_TOP, region_span(region), NULL);
}
