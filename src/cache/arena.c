#include "cache/arena.h"

#include "base/sys.h"

#include <sys/mman.h>

struct mapping {
    _Alignas(CACHE_LINE) struct mapping *older;
    size_t bytes;
};

void *arena_allocate(struct arena *arena, size_t bytes)
{
    bytes += sizeof(struct mapping);
    struct mapping *mapping = sys_map(bytes);
    if (!mapping)
        return NULL;
    *mapping = (struct mapping){.older = arena->newest, .bytes = bytes};
    arena->newest = mapping;
    return mapping + 1;
}

void arena_free(struct arena *arena)
{
    for (struct mapping *mapping = arena->newest, *older; mapping; mapping = older) {
        older = mapping->older;
        munmap(mapping, mapping->bytes);
    }
}
