#include "table.h"

#include "base/hash.h"
#include "base/sys.h"

#include <stdbool.h>

static size_t home_of(const struct table *table, uint64_t key)
{
    return hash_word(0, key) & (table->capacity - 1);
}

/* The entry that has a key, or else the free one that it would get. */
static struct entry *entry_of(const struct table *table, uint64_t key)
{
    size_t index = home_of(table, key);
    while (table->entries[index].key && table->entries[index].key != key)
        index = (index + 1) & (table->capacity - 1);
    return &table->entries[index];
}

__attribute__((noinline)) static bool grow(struct table *table, const struct memory *memory)
{
    struct table larger = {.capacity = table->capacity ? 2 * table->capacity : 64,
                           .used = table->used};
    uint64_t mask = sys_block_signals();
    if ((larger.entries = allocate(memory, larger.capacity * sizeof *larger.entries))) {
        for (size_t i = 0; i < table->capacity; i++)
            if (table->entries[i].key)
                *entry_of(&larger, table->entries[i].key) = table->entries[i];
        deallocate(memory, table->entries);
        *table = larger;
    }
    sys_mask_signals(mask);
    return larger.entries;
}

struct entry *table_enter(struct table *table, const struct memory *memory, uint64_t key)
{
    if (table->used >= table->capacity / 2 && !grow(table, memory))
        return NULL;
    struct entry *entry = entry_of(table, key);
    if (!entry->key) {
        table->used++;
        STORE(entry->key, key, RELEASE);
    }
    return entry;
}

struct entry table_take(struct table *table, uint64_t key)
{
    struct entry *entry = table->used ? entry_of(table, key) : NULL;
    if (!entry || !entry->key)
        return (struct entry){0};
    struct entry taken = *entry;
    /* The entries that had to probe past the hole move up. */
    size_t mask = table->capacity - 1, hole = (size_t)(entry - table->entries);
    for (size_t i = (hole + 1) & mask; table->entries[i].key; i = (i + 1) & mask) {
        if (((i - home_of(table, table->entries[i].key)) & mask) >= ((i - hole) & mask)) {
            table->entries[hole] = table->entries[i];
            hole = i;
        }
    }
    table->entries[hole] = (struct entry){0};
    STORE(table->used, table->used - 1, RELEASE);
    return taken;
}
