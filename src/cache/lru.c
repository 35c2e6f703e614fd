#include "cache/lru.h"

static bool earlier(struct stamp a, struct stamp b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.tick < b.tick;
}

static struct stamp last_use(const struct region *region)
{
    return (struct stamp){atomic_load_explicit(&region->used_epoch, memory_order_relaxed),
                          atomic_load_explicit(&region->used_tick, memory_order_relaxed)};
}

static void seat(struct lru *lru, struct region *region, size_t place)
{
    lru->heap[place] = region;
    region->place = place;
}

/* Puts a region where its rank belongs, starting from the vacant `place`. */
static void sift(struct lru *lru, struct region *region, size_t place)
{
    for (; place > 1 && earlier(region->rank, lru->heap[place / 2]->rank); place /= 2)
        seat(lru, lru->heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= lru->count; place = child) {
        if (child < lru->count && earlier(lru->heap[child + 1]->rank, lru->heap[child]->rank))
            child++;
        if (!earlier(lru->heap[child]->rank, region->rank))
            break;
        seat(lru, lru->heap[child], place);
    }
    seat(lru, region, place);
}

bool lru_reserve(struct lru *lru, struct arena *arena, size_t regions)
{
    if (regions <= lru->capacity)
        return true;
    struct region **heap = arena_allocate(arena, (2 * regions + 1) * sizeof *heap);
    if (!heap)
        return false;
    for (size_t place = 1; place <= lru->count; place++)
        heap[place] = lru->heap[place];
    lru->heap = heap;
    lru->capacity = 2 * regions;
    return true;
}

void lru_add(struct lru *lru, struct region *region)
{
    if (region->place)
        return;
    region->rank = last_use(region);
    sift(lru, region, ++lru->count);
}

void lru_remove(struct lru *lru, struct region *region)
{
    if (!region->place)
        return;
    struct region *last = lru->heap[lru->count--];
    if (last != region)
        sift(lru, last, region->place);
    region->place = 0;
}

struct region *lru_oldest(struct lru *lru, uint64_t now)
{
    while (lru->count) {
        struct region *top = lru->heap[1];
        struct stamp used = last_use(top);
        if (top->rank.epoch == now || !earlier(top->rank, used))
            return top;
        top->rank = used;
        sift(lru, top, 1);
    }
    return NULL;
}
