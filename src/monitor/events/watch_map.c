#include "monitor/events/watch_map.h"

#include <sys/mman.h>

/* A leaf takes 2 MiB of address space, and a page of memory for each 16 MiB that has a watch. */
enum { LEAF_BYTES = 2 * GRANULES + 8, MOST_LEAVES = 256 };
#define LONGEST_WATCH (1UL << 30)

struct watch_map watch_map;

static uint8_t **leaf_of(uintptr_t address)
{
    return &watch_map.leaves[address >> LEAF_SHIFT];
}

static bool has_leaf(uintptr_t address)
{
    static unsigned count;
    if (likely(*leaf_of(address)))
        return true;
    uint8_t *leaf = count < MOST_LEAVES ? sys_map(LEAF_BYTES) : NULL;
    if (!leaf)
        return false;
    for (int n = 1; !count && n <= 8; n++)
        watch_map.first_bytes[n] = UINT64_MAX >> (64 - 8 * n);
    count++;
    sys3(SYS_madvise, (long)leaf, LEAF_BYTES, MADV_NOHUGEPAGE);
    STORE(*leaf_of(address), leaf, RELEASE);
    return true;
}

RACY static inline void paint(uint8_t *at, const uint8_t *end, uint8_t column, bool on)
{
    typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
    uint8_t keep = (uint8_t)~column, add = on ? column : 0;
    for (; end - at >= (long)sizeof(bytes); at += sizeof(bytes))
        *(bytes *)at = (*(bytes *)at & keep) | add;
    for (; at < end; at++)
        *at = (*at & keep) | add;
}

static size_t index_of(uintptr_t address)
{
    return GRANULES + ((uint32_t)address >> GRANULE_SHIFT);
}

RACY static void draw_in_leaf(uint8_t column, uintptr_t start, uintptr_t last)
{
    uint8_t *leaf = *leaf_of(start);
    /* A byte that has the bit already has it in all the bytes above. */
    for (size_t low = index_of(start), high = index_of(last);
         low && (low < high || !(leaf[low] & column)); low /= 8, high /= 8) {
        /* A page that is read first and written afterwards takes two faults. */
        leaf[low] |= column;
        leaf[high] |= column;
        paint(leaf + low + 1, leaf + high, column, true);
    }
}

static bool has_column_below(const uint8_t *leaf, size_t index, uint8_t column)
{
    return watch_map_word(leaf + 8 * index) & column * (UINT64_MAX / UINT8_MAX);
}

static void erase_in_leaf(uint8_t column, uintptr_t start, uintptr_t last)
{
    uint8_t *leaf = *leaf_of(start);
    for (size_t low = index_of(start), high = index_of(last); leaf && low <= high;) {
        paint(leaf + low, leaf + high + 1, column, false);
        if (low < 8)
            break;
        low = low / 8 + has_column_below(leaf, low / 8, column);
        high = high / 8 - has_column_below(leaf, high / 8, column);
    }
}

/* No range that is drawn is long enough to lie in more than two leaves. */
static void in_each_leaf(void (*change)(uint8_t, uintptr_t, uintptr_t), uint8_t column,
                         uintptr_t start, uintptr_t last)
{
    if (leaf_of(start) != leaf_of(last)) {
        change(column, start, start | UINT32_MAX);
        start = last & ~(uintptr_t)UINT32_MAX;
    }
    change(column, start, last);
}

static bool can_be_drawn(uintptr_t start, uintptr_t end)
{
    return end - start <= LONGEST_WATCH && !((end - 1) >> MAPPED_BITS);
}

bool watch_map_draw(uint8_t column, uintptr_t start, uintptr_t end)
{
    if (!column || !can_be_drawn(start, end) || !has_leaf(start) || !has_leaf(end - 1))
        return false;
    in_each_leaf(draw_in_leaf, column, start, end - 1);
    return true;
}

void watch_map_erase(uint8_t column, uintptr_t start, uintptr_t end)
{
    if (can_be_drawn(start, end))
        in_each_leaf(erase_in_leaf, column, start, end - 1);
}
