#include "cache/index.h"

static uintptr_t block_mask(unsigned shift)
{
    return ((uintptr_t)1 << shift) - 1;
}

/* Which slot an address has among those that each stand for 1 << `shift` bytes. */
static size_t slot_number(uintptr_t address, unsigned shift)
{
    return address >> shift & (shift == INDEX_TOP ? INDEX_ROOT_SLOTS - 1 : INDEX_SLOTS - 1);
}

/* The region of the highest page of the span that has one. */
static struct region *last_in(const uintptr_t *slots, unsigned shift, struct span span)
{
    for (uintptr_t start; span.start < span.end; span.end = start) {
        start = (span.end - 1) & ~block_mask(shift);
        uintptr_t slot = LOAD(slots[slot_number(start, shift)], ACQUIRE);
        if (slot & INDEX_NODE && shift > INDEX_GRAIN) {
            struct span part = {start > span.start ? start : span.start, span.end};
            slot = (uintptr_t)last_in(index_node_in(slot)->slots, shift - INDEX_BITS, part);
        }
        if (slot && !(slot & INDEX_NODE))
            return (struct region *)slot;
    }
    return NULL;
}

struct region *index_next(struct overlaps *walk)
{
    for (; walk->layer; walk->layer = walk->layer->next, walk->below = walk->span.end) {
        /* Below the span, only the neighbour of the last region found can still reach into it. */
        uintptr_t start = walk->span.start < walk->below ? walk->span.start : walk->below - 1;
        struct region *region =
            last_in(walk->layer->root, INDEX_TOP, (struct span){start, walk->below});
        if (region && region_span(region).end > walk->span.start) {
            walk->below = region_span(region).start;
            return region;
        }
    }
    return NULL;
}

/* A region's layer. If there is none, an empty one is taken over or made. */
static struct layer *layer_for(struct index *index, const struct region *region)
{
    uintptr_t tag = tag_of(region->visible.address);
    struct layer *vacant = NULL;
    for (struct layer *layer = index->layers; layer; layer = layer->next) {
        if (layer->access == region->visible.access && layer->tag == tag)
            return layer;
        vacant = layer->regions ? vacant : layer;
    }
    if (!vacant) {
        if (!(vacant = pool_take(&index->layer_pool, sizeof *vacant)))
            return NULL;
        vacant->next = index->layers;
        STORE(index->layers, vacant, RELEASE);
    }
    STORE(vacant->access, region->visible.access, RELAXED);
    vacant->tag = tag;
    return vacant;
}

static void keep_spare(struct index *index, struct index_node *node)
{
    node->next_spare = index->spare;
    index->spare = node;
    index->spares++;
}

/* Each edge of a region can need a node at every level. */
static bool reserve_nodes(struct index *index)
{
    while (index->spares < 2 * INDEX_LEVELS) {
        struct index_node *node = pool_take(&index->node_pool, sizeof *node);
        if (!node)
            return false;
        keep_spare(index, node);
    }
    return true;
}

static void fill(struct index_node *node, uintptr_t value)
{
    for (size_t i = 0; i < INDEX_SLOTS; i++)
        STORE(node->slots[i], value, RELEASE);
}

/* Replaces a slot by a node whose slots all say the same. */
static void split(struct index *index, uintptr_t *slot)
{
    struct index_node *node = index->spare;
    index->spare = node->next_spare;
    index->spares--;
    node->edges = 0;
    if (*slot)
        fill(node, *slot);
    STORE(*slot, (uintptr_t)node + INDEX_NODE, RELEASE);
}

/* Splits blocks until an address lies between two slots, and keeps them so until remove_edge. */
static void add_edge(struct index *index, struct layer *layer, uintptr_t address)
{
    uintptr_t *slots = layer->root;
    for (unsigned shift = INDEX_TOP; address & block_mask(shift); shift -= INDEX_BITS) {
        uintptr_t *slot = &slots[slot_number(address, shift)];
        if (!(*slot & INDEX_NODE))
            split(index, slot);
        index_node_in(*slot)->edges++;
        slots = index_node_in(*slot)->slots;
    }
}

/* The slots of a node that has lost its last edge all say the same, and one can stand for them. */
static void remove_edge(struct index *index, uintptr_t *slots, unsigned shift, uintptr_t address)
{
    if (!(address & block_mask(shift)))
        return;
    uintptr_t *slot = &slots[slot_number(address, shift)];
    struct index_node *node = index_node_in(*slot);
    remove_edge(index, node->slots, shift - INDEX_BITS, address);
    if (--node->edges)
        return;
    STORE(*slot, node->slots[0], RELEASE);
    if (*slot)
        fill(node, 0);
    keep_spare(index, node);
}

/* What give_pages was asked, as it goes down the levels. */
struct painting {
    uintptr_t start;
    const struct region *owner;
};

static void paint(uintptr_t *slots, unsigned shift, struct span span, const struct painting *job)
{
    for (uintptr_t end; span.start < span.end; span.start = end) {
        end = (span.start | block_mask(shift)) + 1;
        uintptr_t *slot = &slots[slot_number(span.start, shift)];
        if (*slot & INDEX_NODE)
            paint(index_node_in(*slot)->slots, shift - INDEX_BITS,
                  (struct span){span.start, end < span.end ? end : span.end}, job);
        else if (!*slot || region_span((struct region *)*slot).start <= job->start)
            STORE(*slot, (uintptr_t)job->owner, RELEASE);
    }
}

/* Gives `owner` the pages of a span, but for those of regions that start after the span does. Both
 * ends of the span are edges. */
static void give_pages(struct layer *layer, struct span span, const struct region *owner)
{
    paint(layer->root, INDEX_TOP, span, &(struct painting){span.start, owner});
}

bool index_add(struct index *index, struct region *region)
{
    struct layer *layer = layer_for(index, region);
    if (!layer || !reserve_nodes(index))
        return false;
    struct span span = region_span(region);
    layer->regions++;
    add_edge(index, layer, span.start);
    add_edge(index, layer, span.end);
    give_pages(layer, span, region);
    return true;
}

void index_remove(struct index *index, const struct region *region)
{
    struct layer *layer = layer_for(index, region);
    struct span span = region_span(region);
    const struct region *before = span.start ? index_find(layer, span.start - 1) : NULL;
    give_pages(layer, span, NULL);
    if (before && region_span(before).end > span.start)
        give_pages(layer, (struct span){span.start, region_span(before).end}, before);
    remove_edge(index, layer->root, INDEX_TOP, span.start);
    remove_edge(index, layer->root, INDEX_TOP, span.end);
    layer->regions--;
}

void index_abandon(struct index *index)
{
    STORE(index->layers, NULL, RELEASE);
    index->spare = NULL;
    index->spares = 0;
}

void index_free(struct index *index)
{
    pool_free(&index->node_pool);
    pool_free(&index->layer_pool);
}
