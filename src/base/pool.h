/* Memory for records of one size, taken without malloc. None is given back until pool_free, so a
 * reader that holds no lock can follow any pointer that it has seen, and the child of a fork can
 * abandon a structure that another thread was changing. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stddef.h>

/* What keeps two threads' data apart: some processors fetch 64-byte lines in pairs. */
enum { CACHE_LINE = 128 };

/* All zeros is empty. It has one writer at a time. */
struct pool {
    size_t bytes; /* that it has mapped; first, since clang refuses {0} for an atomic pointer */
    struct chunk *_Atomic newest;
};

/* A new, zeroed record, or NULL. Records are packed from a CACHE_LINE boundary on. */
void *pool_take(struct pool *pool, size_t size);

/* Calls `act` for every record that was ever taken. */
void pool_each(const struct pool *pool, size_t size, void (*act)(void *record, void *data),
               void *data);

void pool_free(struct pool *pool);

#endif
