/* A library with a malloc and a free of its own and nothing more, for loading deep-bound. */
#include <stdbool.h>
#include <stdlib.h>

static _Alignas(16) char heap[1 << 16];
static int outstanding;

__attribute__((weak)) void *malloc(size_t size)
{
    outstanding++;
    return heap + 16;
}

__attribute__((weak)) void free(void *block)
{
    outstanding -= block == heap + 16;
}

bool uses_own_heap(size_t size)
{
    char *block = malloc(size);
    bool own = block == heap + 16;
    free(block);
    return own && outstanding == 0;
}

void *own_block(void)
{
    return heap + 16;
}
