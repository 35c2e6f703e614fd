/* Memory for a cache's records of one size. None is given back until the cache closes, so a reader
 * that holds no lock can follow any pointer that it has seen, and the child of a fork can abandon a
 * structure that another thread was changing. */
#ifndef CACHE_POOL_H
#define CACHE_POOL_H

#include <stddef.h>

/* What keeps two threads' data apart: some processors fetch 64-byte lines in pairs. */
enum { CACHE_LINE = 128 };

/* All zeros is empty. It is changed under the cache's lock. */
struct pool {
    struct chunk *_Atomic newest;
};

/* A new, zeroed record, or NULL. Records are packed from a CACHE_LINE boundary on. */
void *pool_take(struct pool *pool, size_t size);

/* Calls `act` for every record that was ever taken. */
void pool_each(const struct pool *pool, size_t size, void (*act)(void *record, void *data),
               void *data);

void pool_free(struct pool *pool);

#endif
