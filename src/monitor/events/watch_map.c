#include "monitor/events/watch_map.h"

#include <sys/mman.h>
#include <sys/param.h>

/* In a leaf, granule g's byte is at GRANULES + g, and the byte above the one at i is at i / 8. */
enum { GRANULE_SHIFT = 12, GRANULES = 1 << (LEAF_SHIFT - GRANULE_SHIFT) };

/* A leaf takes 2 MiB of address space, and a page of memory for each 16 MiB that has had a watch.
 * So scattered watches soon use up the allowance, and the rest of them are left to the trees. */
enum { LEAF_BYTES = 2 * GRANULES + 8, MOST_LEAVES = 256 };
enum { ALLOWED_PAGES = 256, ALLOWED_BYTES_PER_WATCH = 64 };
#define LONGEST_WATCH (1UL << 30)

/* Between the levels lie bytes that nothing reads. Some hold a flag for each page of the leaf that
 * has been paid for. They follow the second level, which ends at GRANULES / 4. */
enum { PAID_AT = GRANULES / 4 + 8 };

static uint8_t *leaves[1 << (MAPPED_BITS - LEAF_SHIFT)];
static uint8_t *all_leaves[MOST_LEAVES];
static size_t leaf_count, pages_paid_for;

static uint8_t **leaf_of(uintptr_t address)
{
    return &leaves[address >> LEAF_SHIFT];
}

static size_t index_of(uintptr_t address)
{
    return GRANULES + ((uint32_t)address >> GRANULE_SHIFT);
}

/* The bytes from `at` on, of which there are at most eight, in one word. */
static uint64_t read_bytes(const uint8_t *at, size_t count)
{
    return count ? load_unaligned64(at) << (64 - 8 * count) : 0;
}

uint8_t watch_map_read(uintptr_t start, uintptr_t last)
{
    const uint8_t *leaf = LOAD(*leaf_of(start), ACQUIRE);
    if (!leaf || last < start)
        return 0;
    /* The range lies between the bytes at `below` and `above`, which are not part of it. The eight
     * bytes inside each end cover whatever the level above leaves out. */
    uint64_t columns = 0;
    size_t below = index_of(start) - 1, above = index_of(last) + 1;
    for (; above - below > 9; below /= 8, above /= 8)
        columns |= load_unaligned64(leaf + below + 1) | load_unaligned64(leaf + above - 8);
    columns |= read_bytes(leaf + below + 1, above - below - 1);
    columns |= columns >> 32;
    columns |= columns >> 16;
    return (uint8_t)(columns | columns >> 8);
}

static uint8_t *add_leaf(uintptr_t address)
{
    uint8_t *leaf = leaf_count < MOST_LEAVES ? sys_map_aside(LEAF_BYTES) : NULL;
    if (!leaf)
        return NULL;
    all_leaves[leaf_count] = leaf;
    STORE(leaf_count, leaf_count + 1, RELEASE);
    sys3(SYS_madvise, (long)leaf, LEAF_BYTES, MADV_NOHUGEPAGE);
    STORE(*leaf_of(address), leaf, RELEASE);
    return leaf;
}

/* Pays for the pages that drawing a range within one leaf would write, while the allowance lasts.
 * Once a level's pages are paid for, so are those above them. */
static bool afford(uintptr_t start, uintptr_t last, uint64_t watches)
{
    int shift = __builtin_ctzl(page_size());
    size_t allowed = ALLOWED_PAGES + (watches * ALLOWED_BYTES_PER_WATCH >> shift);
    uint8_t *leaf = *leaf_of(start);
    if ((!leaf || !leaf[PAID_AT]) && pages_paid_for >= allowed)
        return false;
    if (!leaf && !(leaf = add_leaf(start)))
        return false;
    pages_paid_for += !leaf[PAID_AT]; /* for the flags, with the top level's */
    for (size_t page = index_of(start) >> shift; page <= index_of(last) >> shift; page++) {
        if (!leaf[PAID_AT + page] && pages_paid_for >= allowed)
            return false;
        for (size_t paid = page; !leaf[PAID_AT + paid]; paid /= 8, pages_paid_for++)
            leaf[PAID_AT + paid] = true;
    }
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
    return load_unaligned64(leaf + 8 * index) & column * (UINT64_MAX / UINT8_MAX);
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

bool watch_map_draw(uint8_t column, uintptr_t start, uintptr_t end, uint64_t watches)
{
    uintptr_t last = end - 1, last_leaf = last & ~(uintptr_t)UINT32_MAX;
    if (!column || !can_be_drawn(start, end) ||
        !afford(start, MIN(last, start | UINT32_MAX), watches) ||
        (start < last_leaf && !afford(last_leaf, last, watches)))
        return false;
    in_each_leaf(draw_in_leaf, column, start, last);
    return true;
}

void watch_map_erase(uint8_t column, uintptr_t start, uintptr_t end)
{
    if (can_be_drawn(start, end))
        in_each_leaf(erase_in_leaf, column, start, end - 1);
}

void watch_map_shrink(void)
{
    if (pages_paid_for < ALLOWED_PAGES || LOAD(sys_sandboxed, RELAXED))
        return;
    for (size_t i = 0; i < leaf_count; i++)
        sys3(SYS_madvise, (long)all_leaves[i], LEAF_BYTES, MADV_DONTNEED);
    pages_paid_for = 0;
}
