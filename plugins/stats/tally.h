/* Counts and bytes by event, cause and object. */
#ifndef STATS_TALLY_H
#define STATS_TALLY_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { TALLY_BITS = 14, TALLY_CELLS = 1 << TALLY_BITS };

/* A hash table, empty when zeroed. A cell's key goes from 0 to its value once, by compare and
 * swap, and its counters only grow, so counting needs no lock. A key holds a pointer to a path, so
 * it is published with release and read with acquire; the counters are relaxed. */
struct tally {
    struct cell {
        _Atomic uint64_t key, count, bytes;
    } cells[TALLY_CELLS];
    _Atomic uint64_t uncounted; /* for want of a cell */
};

struct row {
    uint32_t type;
    uint32_t cause;
    const char *object; /* NULL if unknown */
    uint64_t count;
    uint64_t bytes;
};

/* Equal objects must be one pointer. Returns the row's new count, or 0 if there is no room for
 * it. Safe in a RELEASE callback. */
uint64_t tally_add(struct tally *tally, const struct row *row);

/* Only while no other thread counts. */
void tally_clear(struct tally *tally);

/* Fills up to TALLY_CELLS rows, by event, cause and falling count, and returns how many. */
size_t tally_rows(struct tally *tally, struct row *rows);

#endif
