/* The ranges are disjoint, and form a treap: a search tree by address, and a heap by a hash, which
 * keeps its depth near the logarithm of their number. */
#include "mappings.h"

#include "base/hash.h"

/* NOLINTBEGIN(misc-no-recursion) */

struct range {
    uintptr_t start, end;
    struct site *site;
    struct range *below, *above;
};

static uint64_t priority_of(const struct range *range)
{
    return hash_word(hash_word(0, range->start), 0);
}

static struct range *join(struct range *low, struct range *high)
{
    struct range *root, **place = &root;
    while (low && high) {
        if (priority_of(low) > priority_of(high)) {
            *place = low;
            low = *(place = &low->above);
        } else {
            *place = high;
            high = *(place = &high->below);
        }
    }
    *place = low ? low : high;
    return root;
}

static void count(struct mappings *mappings, struct site *site, uintptr_t bytes, int sign)
{
    if (site)
        ledger_change(&mappings->ledger, site, (struct amount){.bytes = sign * (int64_t)bytes});
}

/* NULL, and the bytes are no longer counted, if memory has run out. */
static struct range *make(struct mappings *mappings, const struct memory *memory, struct range made)
{
    struct range *range = allocate(memory, sizeof made);
    if (range) {
        *range = made;
    } else {
        count(mappings, made.site, made.end - made.start, -1);
        STORE(mappings->ledger.incomplete, true, RELAXED);
    }
    return range;
}

/* Leaves in `tree` what lies below an address, and returns the rest. */
static struct range *split(struct mappings *mappings, const struct memory *memory,
                           struct range **tree, uintptr_t address)
{
    struct range *rest, **high = &rest, *last = NULL;
    for (struct range *range = *tree; range;) {
        if (range->start < address) {
            *tree = last = range;
            range = *(tree = &range->above);
        } else {
            *high = range;
            range = *(high = &range->below);
        }
    }
    *tree = *high = NULL;
    if (!last || last->end <= address)
        return rest;
    struct range tail = {address, last->end, last->site};
    last->end = address;
    return join(make(mappings, memory, tail), rest);
}

static void discard(struct mappings *mappings, const struct memory *memory, struct range *range)
{
    if (!range)
        return;
    discard(mappings, memory, range->below);
    discard(mappings, memory, range->above);
    count(mappings, range->site, range->end - range->start, -1);
    deallocate(memory, range);
}

/* Returns what lies above the range, and leaves what lies below. */
static struct range *cut_out(struct mappings *mappings, const struct memory *memory,
                             uintptr_t start, uintptr_t end)
{
    struct range *inside = split(mappings, memory, &mappings->root, start);
    struct range *above = split(mappings, memory, &inside, end);
    discard(mappings, memory, inside);
    return above;
}

void mappings_remove(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                     uintptr_t end)
{
    struct range *above = cut_out(mappings, memory, start, end);
    mappings->root = join(mappings->root, above);
}

void mappings_add(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                  uintptr_t end, struct site *site)
{
    struct range *above = cut_out(mappings, memory, start, end);
    count(mappings, site, end - start, 1);
    struct range *added = make(mappings, memory, (struct range){start, end, site});
    mappings->root = join(join(mappings->root, added), above);
}

static void hand_over(struct mappings *mappings, struct range *range, struct site *site)
{
    if (!range)
        return;
    hand_over(mappings, range->below, site);
    hand_over(mappings, range->above, site);
    if (site && range->site)
        return;
    count(mappings, range->site, range->end - range->start, -1);
    count(mappings, range->site = site, range->end - range->start, 1);
}

void mappings_protect(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                      uintptr_t end, struct site *site)
{
    struct range *inside = split(mappings, memory, &mappings->root, start);
    struct range *above = split(mappings, memory, &inside, end);
    hand_over(mappings, inside, site);
    mappings->root = join(join(mappings->root, inside), above);
}

static unsigned kinds_in(const struct range *range, uintptr_t start, uintptr_t end)
{
    while (range && (range->end <= start || range->start >= end))
        range = range->end <= start ? range->above : range->below;
    if (!range)
        return 0;
    return (range->site ? HAS_USABLE : HAS_RESERVED) | kinds_in(range->below, start, end) |
           kinds_in(range->above, start, end);
}

unsigned mappings_in(const struct mappings *mappings, uintptr_t start, uintptr_t end)
{
    return kinds_in(mappings->root, start, end);
}

/* NOLINTEND(misc-no-recursion) */
