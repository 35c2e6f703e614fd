/* A hash table by a word that is not 0, for one thread at a time. Zeroed, it is empty. */
#ifndef HEAP_TABLE_H
#define HEAP_TABLE_H

#include <reltap/memory.h>
#include <stddef.h>

struct memory {
    const reltap_memory_service *service;
    reltap_pool *pool;
};

static inline void *allocate(const struct memory *memory, size_t bytes)
{
    return memory->service->allocate(memory->pool, bytes);
}

static inline void deallocate(const struct memory *memory, void *block)
{
    memory->service->free(memory->pool, block);
}

struct entry {
    uint64_t key; /* 0 in a free entry */
    void *value;
    uint64_t number;
};

/* It probes linearly, and is at most half full. A jump out of a change may leave one entry wrong,
 * and `used` too high but never too low. */
struct table {
    struct entry *entries;
    size_t capacity, used;
};

/* The entry that has a key, which is added with the rest zeroed if it is new. NULL if memory has
 * run out. It is valid until the table is next changed. */
struct entry *table_enter(struct table *table, const struct memory *memory, uint64_t key);

/* Takes a key out, and returns what its entry was, or a zeroed one. */
struct entry table_take(struct table *table, uint64_t key);

#endif
