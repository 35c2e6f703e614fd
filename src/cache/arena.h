/* A cache's own memory. Nothing is given back until the cache closes, so a reader that holds no
 * lock can follow any pointer that it has seen, and the child of a fork can abandon a structure
 * that another thread was changing. */
#ifndef CACHE_ARENA_H
#define CACHE_ARENA_H

#include <stddef.h>

/* What keeps two threads' data apart: some processors fetch 64-byte lines in pairs. */
enum { CACHE_LINE = 128 };

struct arena {
    struct mapping *_Atomic newest;
};

/* Zeroed memory on a CACHE_LINE boundary, or NULL. Pages cost nothing until they are touched. */
void *arena_allocate(struct arena *arena, size_t bytes);

/* Frees it all. The arena may itself lie in that memory. */
void arena_free(struct arena *arena);

#endif
