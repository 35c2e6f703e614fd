/* A library with a malloc and a free of its own and nothing more, for loading deep-bound. */
#include <stdbool.h>
#include <stddef.h>

static _Alignas(16) char heap[1 << 16];
static void *freed;

void *own_block(void)
{
    return heap + 16;
}

/* Weak, so that the calls below go through relocations. */
__attribute__((weak)) void *malloc(size_t size)
{
    return own_block();
}

__attribute__((weak)) void free(void *block)
{
    freed = block;
}

bool uses_own_heap(size_t size)
{
    free(malloc(size));
    return freed == own_block();
}
