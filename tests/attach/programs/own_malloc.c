/* An allocator to link in, which is slow and exits if it is entered twice by one thread. malloc
 * ends by jumping to its work, and `tidy` is a way in that no one would know by its name. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { HEADER = 16 };

static __thread volatile int inside;

NOINLINE static void check_entry(void)
{
    if (inside++)
        _exit(3);
}

__attribute__((always_inline)) static inline void take_time(void)
{
    check_entry();
    for (volatile int i = 0; i < 3000; i++)
        ;
    inside--;
}

NOINLINE void tidy(void);
NOINLINE void tidy(void)
{
    take_time();
}

NOINLINE static void *take(size_t size)
{
    take_time();
    char *block =
        mmap(NULL, size + HEADER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(block, &size, sizeof size);
    return block + HEADER;
}

static size_t size_of(const void *block)
{
    return *(const size_t *)((const char *)block - HEADER);
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void free(void *block)
{
    if (block)
        munmap((char *)block - HEADER, size_of(block) + HEADER);
}

void *realloc(void *block, size_t size)
{
    void *moved = take(size);
    if (block)
        memcpy(moved, block, size < size_of(block) ? size : size_of(block));
    free(block);
    return moved;
}
