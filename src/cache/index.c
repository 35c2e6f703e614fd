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

/* The block of the slot that an address has. */
static struct span block_at(uintptr_t address, unsigned shift)
{
    return (struct span){address & ~block_mask(shift), (address | block_mask(shift)) + 1};
}

static bool touches(const struct region *region, struct span span)
{
    return !span_is_empty(span_overlap(region_span(region), span));
}

/* The region of the highest page of the span that has one. */
static struct region *last_in(struct level level, struct span span)
{
    size_t first = slot_number(span.start, level.shift);
    for (size_t i = slot_number(span.end - 1, level.shift) + 1; i-- > first;) {
        uintptr_t slot = LOAD(level.slots[i], ACQUIRE);
        if (likely(!slot))
            continue;
        if (!(slot & INDEX_NODE)) {
            if (touches((struct region *)slot, span))
                return (struct region *)slot;
            continue;
        }
        if (level.shift == INDEX_GRAIN)
            break; /* a reader without the lock has met a node that was reused */
        uintptr_t start = ((span.start >> level.shift) + i - first) << level.shift;
        struct region *region =
            last_in(level_below(level, slot), span_overlap(span, block_at(start, level.shift)));
        if (region)
            return region;
    }
    return NULL;
}

struct region *index_next(struct overlaps *walk)
{
    for (; walk->layer; walk->layer = walk->layer->next, walk->below = walk->span.end) {
        if (!LOAD(walk->layer->regions, RELAXED))
            continue;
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

static bool is_layer_of(const struct layer *layer, const struct region *region)
{
    return layer->access == region->visible.access && layer->tag == tag_of(region->visible.address);
}

/* A region's layer. If there is none, an empty one is taken over or made. */
static struct layer *layer_for(struct index *index, const struct region *region)
{
    struct layer *vacant = NULL;
    for (struct layer *layer = index->layers; layer; layer = layer->next) {
        if (is_layer_of(layer, region))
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
    vacant->tag = tag_of(region->visible.address);
    return vacant;
}

static void keep_spare(struct index *index, struct index_node *node)
{
    node->next_spare = index->spare;
    index->spare = node;
    index->spares++;
}

/* A region's two ends, and the start of the next one that it overlaps, can each need a node at
 * every level. */
static bool reserve_nodes(struct index *index)
{
    while (index->spares < 3 * INDEX_LEVELS) {
        struct index_node *node = pool_take(&index->node_pool, sizeof *node);
        if (!node)
            return false;
        keep_spare(index, node);
    }
    return true;
}

/* Whether a region would own all the pages that another has in a block. */
static bool hides(const struct region *region, const struct region *other, struct span block)
{
    struct span own = region_span(region), part = span_overlap(region_span(other), block);
    return region_span(other).start < own.start && own.start <= part.start && part.end <= own.end;
}

static void insert(struct index *index, struct level level, struct span span,
                   const struct region *region);

/* Replaces a slot that has a region by a node that says the same. */
static void split(struct index *index, struct level level, uintptr_t *slot, struct span block)
{
    const struct region *owner = (struct region *)*slot;
    uintptr_t node = (uintptr_t)index->spare + INDEX_NODE;
    index->spare = index->spare->next_spare;
    index->spares--;
    insert(index, level_below(level, node), span_overlap(region_span(owner), block), owner);
    STORE(*slot, node, RELEASE);
}

/* Gives a region the pages that it is to own of a span, which is its part of one level. */
static void insert(struct index *index, struct level level, struct span span,
                   const struct region *region)
{
    for (struct span block = {.end = span.start}; block.end < span.end;) {
        block = block_at(block.end, level.shift);
        uintptr_t *slot = &level.slots[slot_number(block.start, level.shift)];
        const struct region *owner = *slot & INDEX_NODE ? NULL : (struct region *)*slot;
        if (!*slot || (owner && hides(region, owner, block))) {
            STORE(*slot, (uintptr_t)region, RELEASE);
        } else if (!owner || !hides(owner, region, block)) {
            if (owner)
                split(index, level, slot, block);
            insert(index, level_below(level, *slot), span_overlap(span, block), region);
        }
    }
}

bool index_add(struct index *index, struct region *region)
{
    struct layer *layer = layer_for(index, region);
    if (!layer || !reserve_nodes(index))
        return false;
    STORE(layer->regions, layer->regions + 1, RELAXED);
    insert(index, level_around(layer, region_span(region)), region_span(region), region);
    return true;
}

/* Replaces a node by one slot, if it has only one owner left. Others are likeliest to be found from
 * the slot `near` on. */
static bool join(struct index *index, uintptr_t *slot, size_t near)
{
    struct index_node *node = index_node_in(*slot);
    uintptr_t owner = 0;
    for (size_t i = 0; i < INDEX_SLOTS; i++) {
        uintptr_t other = node->slots[(near + i) % INDEX_SLOTS];
        if (other && (other & INDEX_NODE || (owner && owner != other)))
            return false;
        owner |= other;
    }
    STORE(*slot, owner, RELEASE);
    for (size_t i = 0; i < INDEX_SLOTS; i++)
        STORE(node->slots[i], 0, RELEASE);
    keep_spare(index, node);
    return true;
}

/* Takes a region's pages in a span from it, and gives `heir`, which may be NULL, those that it
 * covers. Returns whether none of the span's slots is a node now. */
static bool erase(struct index *index, struct level level, struct span span,
                  const struct region *region, const struct region *heir)
{
    bool flat = true;
    for (struct span block = {.end = span.start}; block.end < span.end;) {
        block = block_at(block.end, level.shift);
        uintptr_t *slot = &level.slots[slot_number(block.start, level.shift)];
        if (*slot == (uintptr_t)region)
            STORE(*slot, heir && touches(heir, block) ? (uintptr_t)heir : 0, RELEASE);
        else if (*slot & INDEX_NODE)
            flat &=
                erase(index, level_below(level, *slot), span_overlap(span, block), region, heir) &&
                join(index, slot, slot_number(span.end, level.shift - INDEX_BITS));
    }
    return flat;
}

/* The only region that this one can have hidden is the owner of the page before it. */
void index_remove(struct index *index, const struct region *region)
{
    struct layer *layer = index->layers;
    while (!is_layer_of(layer, region))
        layer = layer->next;
    struct span span = region_span(region);
    const struct region *before = span.start ? index_find(layer, span.start - 1) : NULL;
    if (before && (region_span(before).start >= span.start || !touches(before, span)))
        before = NULL;
    erase(index, (struct level){layer->root, INDEX_TOP}, span, region, before);
    STORE(layer->regions, layer->regions - 1, RELAXED);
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
