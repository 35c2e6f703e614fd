/* The live blocks, by address. */
#include "heap.h"

/* By the megabyte, so that threads which have arenas of their own seldom meet. */
static struct shard *shard_of(const struct heap *heap, const void *address)
{
    return &heap->profile->shards[mix((uintptr_t)address >> 20) >> (64 - SHARD_BITS)];
}

static size_t home_of(const struct shard *shard, const void *address)
{
    return mix((uintptr_t)address) & (shard->capacity - 1);
}

/* The slot that has an address, or else the free one that it would get. */
static struct block *slot_of(const struct shard *shard, const void *address)
{
    size_t index = home_of(shard, address);
    while (shard->slots[index].address && shard->slots[index].address != address)
        index = (index + 1) & (shard->capacity - 1);
    return &shard->slots[index];
}

static bool grow(struct heap *heap, struct shard *shard)
{
    struct shard larger = {.capacity = shard->capacity ? 2 * shard->capacity : 64};
    larger.slots = heap->memory->allocate(heap->pool, larger.capacity * sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < shard->capacity; i++)
        if (shard->slots[i].address)
            *slot_of(&larger, shard->slots[i].address) = shard->slots[i];
    heap->memory->free(heap->pool, shard->slots);
    shard->slots = larger.slots;
    shard->capacity = larger.capacity;
    return true;
}

bool blocks_add(struct heap *heap, const struct block *block, struct block *replaced)
{
    struct shard *shard = shard_of(heap, block->address);
    bool locked = !is_alone() && pthread_mutex_lock(&shard->lock) == 0;
    bool room = shard->used < shard->capacity / 2 || grow(heap, shard);
    if (room) {
        struct block *slot = slot_of(shard, block->address);
        shard->used += !slot->address;
        *replaced = *slot;
        *slot = *block;
    }
    if (locked)
        pthread_mutex_unlock(&shard->lock);
    return room;
}

/* Moves up the blocks that had to probe past a slot, so that it can be left free. */
static void vacate(struct shard *shard, size_t hole)
{
    size_t mask = shard->capacity - 1;
    for (size_t i = (hole + 1) & mask; shard->slots[i].address; i = (i + 1) & mask) {
        if (((i - home_of(shard, shard->slots[i].address)) & mask) >= ((i - hole) & mask)) {
            shard->slots[hole] = shard->slots[i];
            hole = i;
        }
    }
    shard->slots[hole].address = NULL;
    shard->used--;
}

bool blocks_take(struct heap *heap, const void *address, struct block *block)
{
    struct shard *shard = shard_of(heap, address);
    bool locked = !is_alone() && pthread_mutex_lock(&shard->lock) == 0;
    struct block *slot = shard->used ? slot_of(shard, address) : NULL;
    bool found = slot && slot->address;
    if (found) {
        *block = *slot;
        vacate(shard, (size_t)(slot - shard->slots));
    }
    if (locked)
        pthread_mutex_unlock(&shard->lock);
    return found;
}
