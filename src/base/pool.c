#include "base/pool.h"

#include "base/kernel.h"
#include "base/sys.h"

enum { FIRST_CHUNK = 16 << 10, LARGEST_CHUNK = 256 << 10 };

struct chunk {
    struct chunk *older;
    size_t bytes, used; /* of the whole mapping, and of `records` */
    _Alignas(CACHE_LINE) char records[];
};

void *pool_take(struct pool *pool, size_t size)
{
    struct chunk *chunk = pool->newest;
    if (!chunk || sizeof *chunk + chunk->used + size > chunk->bytes) {
        struct chunk *older = chunk;
        size_t bytes = !older ? FIRST_CHUNK : older->bytes << (older->bytes < LARGEST_CHUNK);
        while (bytes < sizeof *chunk + size)
            bytes *= 2;
        if (!(chunk = sys_map_aside(bytes)))
            return NULL;
        /* Small records will all be written, and one call costs less than a fault on each page. */
        if (size < FIRST_CHUNK && !LOAD(sys_sandboxed, RELAXED))
            sys3(SYS_madvise, (long)chunk, (long)bytes, MADV_POPULATE_WRITE);
        *chunk = (struct chunk){.older = older, .bytes = bytes};
        pool->newest = chunk;
        pool->bytes += bytes;
    }
    chunk->used += size;
    return chunk->records + chunk->used - size;
}

void pool_each(const struct pool *pool, size_t size, void (*act)(void *record, void *data),
               void *data)
{
    for (struct chunk *chunk = pool->newest; chunk; chunk = chunk->older)
        for (size_t at = 0; at < chunk->used; at += size)
            act(chunk->records + at, data);
}

void pool_free(struct pool *pool)
{
    for (struct chunk *chunk = pool->newest, *older; chunk; chunk = older) {
        older = chunk->older;
        munmap(chunk, chunk->bytes);
    }
}
