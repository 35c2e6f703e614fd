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

enum { LEAF_SHIFT = 32, MAPPED_BITS = 48 };

/* Whether watch_map_read can answer for the bytes from `start` to `last`. */
static inline bool watch_map_spans(uintptr_t start, uintptr_t last)
{
    return start >> LEAF_SHIFT == last >> LEAF_SHIFT && !(start >> MAPPED_BITS);
}

/* The columns that watch any part of such a range. */
uint8_t watch_map_read(uintptr_t start, uintptr_t last);

/* Sets a column over whole granules. Returns false, having set none, if the range is too long or
 * too high, or if the map would take more memory than is in proportion to this many watches. */
bool watch_map_draw(uint8_t column, uintptr_t start, uintptr_t end, uint64_t watches);

/* Clears it over granules that it could have been set on. */
void watch_map_erase(uint8_t column, uintptr_t start, uintptr_t end);

/* While nothing is drawn: gives the memory back, if the map has used its allowance. */
void watch_map_shrink(void);

#endif
