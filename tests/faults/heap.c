#include "heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_memalign(size_t unit, size_t size) __asm__("__libc_memalign");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void libc_free(void *block) __asm__("__libc_free");

atomic_long heap_blocks;
bool (*heap_should_fail)(void);

static bool fails(void)
{
    if (!heap_should_fail || !heap_should_fail())
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    heap_blocks += block != NULL;
    return block;
}

static void *allocate(size_t unit, size_t size)
{
    return fails() ? NULL : counted(libc_memalign(unit, size));
}

void *malloc(size_t size)
{
    return allocate(1, size);
}

void *memalign(size_t unit, size_t size)
{
    return allocate(unit, size);
}

void *aligned_alloc(size_t unit, size_t size)
{
    return allocate(unit, size);
}

int posix_memalign(void **block, size_t unit, size_t size)
{
    void *made = allocate(unit, size);
    if (made)
        *block = made;
    return made ? 0 : ENOMEM;
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : counted(libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return allocate(1, size);
    heap_blocks -= !size;
    return size && fails() ? NULL : libc_realloc(block, size);
}

void free(void *block)
{
    heap_blocks -= block != NULL;
    libc_free(block);
}
