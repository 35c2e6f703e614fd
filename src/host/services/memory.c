/* Blocks are cut from mappings that stay until the pool is closed, and freed blocks wait in a list
 * for each power of two. A large one gives its pages back meanwhile. */
#include "host/services/memory.h"

#include "base/error.h"
#include "base/sys.h"
#include "host/plugin.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_ORDER = 4, LARGE_ORDER = 16, ORDERS = 46, CHUNK_BYTES = 256 * 1024 };

/* The start of a mapping. `used` only rises, and passes `length` when the chunk is full. */
struct chunk {
    _Alignas(16) struct chunk *next;
    size_t length, used;
};

/* What stands before each block. */
struct header {
    _Alignas(16) uint64_t next_free; /* a packed address */
    unsigned order;                  /* the block has 1 << order bytes */
};

/* A free list's head packs a header's address with a count of the changes to that head, so a thread
 * that slept between reading the head and swapping it fails the swap. It may meanwhile read the
 * header of a block that is in use, which is always mapped. Every swap is sequentially consistent.
 */
struct reltap_pool {
    struct chunk *chunks, *current;
    uint64_t free_lists[ORDERS];
};

enum { COUNT_BITS = 20 }; /* what a 48-bit address that is aligned to 16 leaves */

static uint64_t pack(const struct header *header, uint64_t old_head)
{
    return (uintptr_t)header >> 4 << COUNT_BITS | ((old_head + 1) & ((1U << COUNT_BITS) - 1));
}

static struct header *unpack(uint64_t head)
{
    return (struct header *)(uintptr_t)(head >> COUNT_BITS << 4);
}

/* The first `taken` bytes after the chunk's own fields are the caller's. */
static struct chunk *map_chunk(size_t length, size_t taken)
{
    struct chunk *chunk = sys_map(length);
    if (chunk)
        *chunk = (struct chunk){.length = length, .used = sizeof *chunk + taken};
    return chunk;
}

static void *cut(reltap_pool *pool, size_t bytes)
{
    bool large = bytes > 1U << LARGE_ORDER;
    struct chunk *current = LOAD(pool->current, ACQUIRE);
    size_t end = large ? SIZE_MAX : ADD(current->used, bytes, RELAXED);
    if (end <= current->length)
        return (char *)current + end - bytes;
    struct chunk *chunk = map_chunk(large ? sizeof *chunk + bytes : CHUNK_BYTES, bytes);
    if (!chunk)
        return NULL;
    while (!CAS(pool->chunks, &chunk->next, chunk))
        ;
    if (!large)
        CAS(pool->current, &current, chunk);
    return chunk + 1;
}

/* Zeroes a large block by dropping its whole pages. */
static void wipe(char *block, size_t bytes)
{
    char *first = (char *)page_up((uintptr_t)block);
    char *last = (char *)page_down((uintptr_t)block + bytes);
    if (first >= last || sys3(SYS_madvise, (long)first, last - first, MADV_DONTNEED) != 0)
        first = last = block;
    memset(block, 0, (size_t)(first - block));
    memset(last, 0, (size_t)(block + bytes - last));
}

void *memory_allocate(reltap_pool *pool, uint64_t bytes)
{
    unsigned order =
        bytes <= 1U << SMALLEST_ORDER ? SMALLEST_ORDER : 64 - (unsigned)__builtin_clzll(bytes - 1);
    if (!pool || order >= ORDERS)
        return NULL;
    uint64_t *list = &pool->free_lists[order], head = LOAD(*list, ACQUIRE);
    for (struct header *header; (header = unpack(head));)
        if (CAS(*list, &head, pack(unpack(LOAD(header->next_free, RELAXED)), head)))
            return order < LARGE_ORDER ? memset(header + 1, 0, (size_t)1 << order) : header + 1;
    struct header *header = cut(pool, sizeof *header + ((size_t)1 << order));
    if (!header)
        return NULL;
    header->order = order;
    return header + 1;
}

void memory_free(reltap_pool *pool, void *block)
{
    if (!block)
        return;
    struct header *header = (struct header *)block - 1;
    if (header->order >= LARGE_ORDER)
        wipe(block, (size_t)1 << header->order);
    uint64_t *list = &pool->free_lists[header->order], head = LOAD(*list, RELAXED);
    do
        STORE(header->next_free, head, RELAXED);
    while (!CAS(*list, &head, pack(header, head)));
}

int memory_of(reltap_session *session, reltap_pool **pool)
{
    _Static_assert(sizeof **pool % 16 == 0, "the first block follows the pool");
    int status = check_call(session, "a service's open");
    if (status < 0)
        return status;
    if (!session->plugin)
        return fail_with(EINVAL, "a service needs the session of a plugin's host");
    if ((*pool = LOAD(session->plugin->pool, ACQUIRE)))
        return 0;
    struct chunk *chunk = map_chunk(CHUNK_BYTES, sizeof **pool);
    if (!chunk)
        return fail_with(ENOMEM, "no memory for the plugin's pool");
    reltap_pool *made = (reltap_pool *)(chunk + 1);
    made->chunks = made->current = chunk;
    if (CAS(session->plugin->pool, pool, made))
        *pool = made;
    else
        memory_close(made);
    return 0;
}

/* The pool lies in its first chunk, which is the last in the list. */
void memory_close(reltap_pool *pool)
{
    for (struct chunk *chunk = pool ? pool->chunks : NULL, *next; chunk; chunk = next) {
        next = chunk->next;
        sys_unmap(chunk, chunk->length);
    }
}

static int memory_open(reltap_session *session, reltap_pool **pool)
{
    return service_open(session, pool, pool);
}

const reltap_memory_service MEMORY_SERVICE = {
    .size = sizeof MEMORY_SERVICE,
    .open = memory_open,
    .allocate = memory_allocate,
    .free = memory_free,
};
