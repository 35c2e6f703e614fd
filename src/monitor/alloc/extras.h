/* The allocating functions that jemalloc, tcmalloc and mimalloc have besides the standard ones,
 * described by their parameters. Those that only free are in allocator.c. */
#ifndef MONITOR_ALLOC_EXTRAS_H
#define MONITOR_ALLOC_EXTRAS_H

#include "patcher/chains/hooks.h"

enum extra_manner {
    EXTRA_PLAIN,      /* returns the block, or NULL and leaves any old one as it was */
    EXTRA_OR_FREES,   /* frees the old block if it fails */
    EXTRA_THROWS,     /* as new does */
    EXTRA_STRING,     /* returns a copy of a string */
    EXTRA_IN_PLACE,   /* returns the old block with its new size, or NULL */
    EXTRA_GIVES_SIZE, /* the same, but returns the size that the block now has */
    EXTRA_BY_POINTER  /* finds the old block, and leaves the new, through a pointer; returns 0 */
};

struct extra {
    const char *name;
    /* A letter for each: `b` the old block, `n` a count, `s` a size, `a` an alignment, `r` the
     * caller's own room, with which nothing is allocated, and `-` any other. */
    const char *parameters;
    enum extra_manner manner;
};

/* Hooks them all with a gate whose link->data is the struct extra. Needs patcher_run. */
int extras_hook(gate_fn *gate, bool wanted);

#endif
