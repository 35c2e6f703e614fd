/* The watch map: one structure for the process that says who watches a range, in a few loads.
 *
 * Each 4 KiB granule of address space has a byte, with a bit for each of 8 columns, and a column
 * belongs to one subscription. Above those bytes stand levels in which each is the OR of eight
 * below, so a range of any length is two words from each level. A leaf holds all levels for 4 GiB.
 *
 * There is one writer, under the watch lock. Every store keeps the bits that it is not there to
 * change, and leaves are never unmapped. So a reader needs no lock, and can be wrong only about a
 * watch that is being added or ended. */
#ifndef MONITOR_EVENTS_WATCH_MAP_H
#define MONITOR_EVENTS_WATCH_MAP_H

#include "base/sys.h"

#include <string.h>

enum { GRANULE_SHIFT = 12, LEAF_SHIFT = 32, MAPPED_BITS = 48 };

/* In a leaf, granule g's byte is at GRANULES + g, and the byte above the one at i is at i / 8. */
enum { GRANULES = 1 << (LEAF_SHIFT - GRANULE_SHIFT) };

INTERNAL struct watch_map {
    uint8_t *leaves[1 << (MAPPED_BITS - LEAF_SHIFT)];
    uint64_t first_bytes[9]; /* element n selects the first n bytes of a word */
} watch_map;

/* Whether watch_map_read can answer for the bytes from `start` to `last`. */
static inline bool watch_map_spans(uintptr_t start, uintptr_t last)
{
    return start >> LEAF_SHIFT == last >> LEAF_SHIFT &&
           start >> LEAF_SHIFT < COUNT(watch_map.leaves);
}

RACY static inline uint64_t watch_map_word(const uint8_t *at)
{
    typedef uint64_t unaligned __attribute__((aligned(1), may_alias));
    return *(const unaligned *)at;
}

/* Returns a word whose bytes, ORed together, are the columns that watch any part of the range. */
RACY static inline uint64_t watch_map_read(uintptr_t start, uintptr_t last)
{
    const uint8_t *leaf = LOAD(watch_map.leaves[start >> LEAF_SHIFT], ACQUIRE);
    if (!leaf)
        return 0;
    size_t first = (uint32_t)start >> GRANULE_SHIFT;
    size_t more = ((uint32_t)last >> GRANULE_SHIFT) - first;
    if (likely(more < 8))
        return watch_map_word(leaf + GRANULES + first) & watch_map.first_bytes[more + 1];
    if ((long)more < 0)
        return 0;
    /* The range lies between the bytes at `below` and `below + width`, which are not part of it.
     * The eight bytes inside each end cover whatever the level above leaves out. */
    uint64_t marks = 0;
    size_t below = GRANULES + first - 1, width = more + 2;
    do {
        width += below;
        marks |= watch_map_word(leaf + below + 1);
        marks |= watch_map_word(leaf + width - 8);
        below /= 8;
        width = width / 8 - below;
    } while (width > 9);
    return marks | (watch_map_word(leaf + below + 1) & watch_map.first_bytes[width - 1]);
}

static inline uint8_t watch_map_columns(uint64_t marks)
{
    if (marks > UINT8_MAX) {
        marks |= marks >> 32;
        marks |= marks >> 16;
        marks |= marks >> 8;
    }
    return (uint8_t)marks;
}

/* Sets a column over whole granules. Returns false, having set none, if the range is too long or
 * too high, or if there is no memory. */
bool watch_map_draw(uint8_t column, uintptr_t start, uintptr_t end);

/* Clears it over granules that it could have been set on. */
void watch_map_erase(uint8_t column, uintptr_t start, uintptr_t end);

#endif
