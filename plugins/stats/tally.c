#include "tally.h"

#include "common/sort.h"

#include <stdbool.h>
#include <string.h>

enum { MAX_PROBES = 256, TYPE_BITS = 3, CAUSE_BITS = 6, OBJECT_SHIFT = TYPE_BITS + CAUSE_BITS + 1 };

/* The lowest bit keeps a key from being 0. User addresses leave room for the rest. */
static uint64_t make_key(const struct row *row)
{
    uint64_t cause = row->cause >> CAUSE_BITS ? 0 : row->cause;
    uint64_t kind = cause << TYPE_BITS | (uint64_t)__builtin_ctz(row->type);
    return (uint64_t)(uintptr_t)row->object << OBJECT_SHIFT | kind << 1 | 1;
}

static struct row read_key(uint64_t key)
{
    return (struct row){.type = 1U << (key >> 1 & ((1 << TYPE_BITS) - 1)),
                        .cause = key >> (1 + TYPE_BITS) & ((1 << CAUSE_BITS) - 1),
                        .object = (const char *)(uintptr_t)(key >> OBJECT_SHIFT)};
}

static bool claim(struct cell *cell, uint64_t key)
{
    uint64_t found = atomic_load_explicit(&cell->key, memory_order_acquire);
    return (!found && atomic_compare_exchange_strong(&cell->key, &found, key)) || found == key;
}

uint64_t tally_add(struct tally *tally, const struct row *row)
{
    uint64_t key = make_key(row), first = key * 0x9e3779b97f4a7c15U >> (64 - TALLY_BITS);
    for (uint64_t i = first; i < first + MAX_PROBES; i++) {
        struct cell *cell = &tally->cells[i % TALLY_CELLS];
        if (claim(cell, key)) {
            if (row->bytes)
                atomic_fetch_add_explicit(&cell->bytes, row->bytes, memory_order_relaxed);
            return atomic_fetch_add_explicit(&cell->count, 1, memory_order_relaxed) + 1;
        }
    }
    tally->uncounted++;
    return 0;
}

void tally_clear(struct tally *tally)
{
    for (struct cell *cell = tally->cells; cell < tally->cells + TALLY_CELLS; cell++)
        if (cell->key) {
            cell->count = 0;
            cell->bytes = 0;
        }
    tally->uncounted = 0;
}

static int compare_rows(const void *first, const void *second)
{
    const struct row *one = first, *other = second;
    if (one->type != other->type)
        return one->type < other->type ? -1 : 1;
    if (one->cause != other->cause)
        return one->cause < other->cause ? -1 : 1;
    if (one->count != other->count)
        return one->count > other->count ? -1 : 1;
    return strcmp(one->object ? one->object : "", other->object ? other->object : "");
}

size_t tally_rows(struct tally *tally, struct row *rows)
{
    size_t count = 0;
    for (struct cell *cell = tally->cells; cell < tally->cells + TALLY_CELLS; cell++) {
        uint64_t key = cell->key;
        if (!key || !cell->count)
            continue;
        struct row row = read_key(key);
        row.count = cell->count;
        row.bytes = cell->bytes;
        rows[count++] = row;
    }
    sort_last(rows, count, sizeof *rows, compare_rows, count);
    return count;
}
