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

/* The slots of the root or of a node, each of which stands for 1 << `shift` bytes. */
struct level {
    uintptr_t *slots;
    unsigned shift;
};

static struct level level_below(struct level level, uintptr_t slot)
{
    return (struct level){index_node_in(slot)->slots, level.shift - INDEX_BITS};
}

/* The lowest level that holds all of a span, which must not be empty. */
static inline struct level level_around(const struct layer *layer, struct span span)
{
    struct level level = {(uintptr_t *)layer->root, INDEX_TOP};
#pragma GCC unroll 3
    for (int depth = 0; depth < INDEX_LEVELS; depth++) {
        uintptr_t slot = LOAD(level.slots[slot_number(span.start, level.shift)], ACQUIRE);
        if ((span.start ^ (span.end - 1)) >> level.shift || !(slot & INDEX_NODE))
            break;
        level = level_below(level, slot);
    }
    return level;
}

/* The part of a span that lies in the block from `start`. */
static struct span part_in_block(struct span span, uintptr_t start, unsigned shift)
{
    uintptr_t end = start + block_mask(shift) + 1;
    return (struct span){start > span.start ? start : span.start, end < span.end ? end : span.end};
}

/* The region of the highest page of the span that has one. */
static struct region *last_in(struct level level, struct span span)
{
    size_t first = slot_number(span.start, level.shift);
    for (size_t i = slot_number(span.end - 1, level.shift) + 1; i-- > first;) {
        uintptr_t slot = LOAD(level.slots[i], ACQUIRE);
        if (likely(!slot))
            continue;
        if (!(slot & INDEX_NODE))
            return (struct region *)slot;
        if (level.shift == INDEX_GRAIN)
            break; /* a reader without the lock has met a node that was reused */
        uintptr_t start = ((span.start >> level.shift) + i - first) << level.shift;
        struct region *region =
            last_in(level_below(level, slot), part_in_block(span, start, level.shift));
        if (region)
            return region;
    }
    return NULL;
}

struct region *index_next(struct overlaps *walk)
{
    for (; walk->layer; walk->layer = walk->layer->next, walk->below = walk->span.end) {
        /* Below the span, only the neighbour of the last region found can still reach into it. */
        struct span rest = {walk->span.start < walk->below ? walk->span.start : walk->below - 1,
                            walk->below};
        struct region *region = rest.end ? last_in(level_around(walk->layer, rest), rest) : NULL;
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

/* Replaces a node by one slot. With no edge left inside it, its slots all say the same. */
static void join(struct index *index, uintptr_t *slot)
{
    struct index_node *node = index_node_in(*slot);
    STORE(*slot, node->slots[0], RELEASE);
    if (*slot)
        fill(node, 0);
    keep_spare(index, node);
}

/* Splits blocks until an address lies between two slots, and keeps them so until remove_edge. */
static inline void add_edge(struct index *index, struct layer *layer, uintptr_t address)
{
    struct level level = {layer->root, INDEX_TOP};
#pragma GCC unroll 3
    for (int depth = 0; depth < INDEX_LEVELS; depth++) {
        if (!(address & block_mask(level.shift)))
            break;
        uintptr_t *slot = &level.slots[slot_number(address, level.shift)];
        if (unlikely(!(*slot & INDEX_NODE)))
            split(index, slot);
        index_node_in(*slot)->edges++;
        level = level_below(level, *slot);
    }
}

static inline void remove_edge(struct index *index, struct layer *layer, uintptr_t address)
{
    struct level level = {layer->root, INDEX_TOP};
    uintptr_t *needless[INDEX_LEVELS];
    size_t count = 0;
#pragma GCC unroll 3
    for (int depth = 0; depth < INDEX_LEVELS; depth++) {
        if (!(address & block_mask(level.shift)))
            break;
        uintptr_t *slot = &level.slots[slot_number(address, level.shift)];
        if (unlikely(!--index_node_in(*slot)->edges))
            needless[count++] = slot;
        level = level_below(level, *slot);
    }
    while (count)
        join(index, needless[--count]);
}

/* Gives `owner` the pages of a span whose ends are edges, but for those of regions that start above
 * `bound`. */
static void paint(struct level level, struct span span, uintptr_t bound, const struct region *owner)
{
    size_t first = slot_number(span.start, level.shift),
           last = slot_number(span.end - 1, level.shift);
    for (size_t i = first; i <= last; i++) {
        uintptr_t slot = level.slots[i];
        if (unlikely(slot & INDEX_NODE)) {
            uintptr_t start = ((span.start >> level.shift) + i - first) << level.shift;
            paint(level_below(level, slot), part_in_block(span, start, level.shift), bound, owner);
        } else if (!slot || region_span((struct region *)slot).start <= bound) {
            STORE(level.slots[i], (uintptr_t)owner, RELEASE);
        }
    }
}

/* Of the regions that hold a page, the one that starts last keeps it. */
static inline void give_pages(struct layer *layer, struct span span, const struct region *owner)
{
    paint(level_around(layer, span), span, span.start, owner);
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
    remove_edge(index, layer, span.start);
    remove_edge(index, layer, span.end);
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
