#include "cache/lru.h"

static bool earlier(uint64_t stamp, uint64_t other)
{
    return (int64_t)(stamp - other) < 0;
}

static uint64_t last_use(const struct region *region)
{
    return LOAD(region->used, RELAXED);
}

static void adopt(struct region *parent, struct region *child)
{
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
}

/* Joins two heaps, of which the second may be NULL. The new root's sibling links are left over. */
static struct region *meld(struct region *a, struct region *b)
{
    if (!b)
        return a;
    struct region *root = earlier(b->rank, a->rank) ? b : a;
    adopt(root, root == a ? b : a);
    return root;
}

/* Joins a list of siblings into one heap: in pairs, and then the pairs from last to first. */
static struct region *meld_siblings(struct region *first)
{
    struct region *pairs = NULL, *root = NULL;
    while (first) {
        struct region *rest = first->next ? first->next->next : NULL;
        struct region *pair = meld(first, first->next);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    for (struct region *rest; pairs; pairs = rest) {
        rest = pairs->next;
        root = meld(pairs, root);
    }
    return root;
}

void lru_add(struct lru *lru, struct region *region)
{
    region->rank = last_use(region);
    region->child = NULL;
    bool last = !lru->newest || !earlier(region->rank, lru->newest->rank);
    if (last && lru->newest)
        adopt(lru->newest, region);
    else
        lru->root = meld(region, lru->root);
    if (last)
        lru->newest = region;
}

void lru_remove(struct lru *lru, struct region *region)
{
    struct region *heir = meld_siblings(region->child);
    if (lru->newest == region)
        lru->newest = NULL;
    if (lru->root == region) {
        lru->root = heir;
        return;
    }
    struct region *previous = region->previous, *next = region->next;
    if (heir) {
        heir->previous = previous;
        heir->next = next;
    }
    if (next)
        next->previous = heir ? heir : previous;
    *(previous->child == region ? &previous->child : &previous->next) = heir ? heir : next;
}

struct region *lru_oldest(struct lru *lru, uint32_t now)
{
    struct region *top;
    while ((top = lru->root) && top->rank >> 32 != now && earlier(top->rank, last_use(top))) {
        lru_remove(lru, top);
        lru_add(lru, top);
    }
    return top;
}
