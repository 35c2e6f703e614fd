/* An allocator whose new and delete keep a header, and whose malloc does not. The test linked_in
 * has it as part of the program, and also loads it as a library. */
#include <errno.h>
#include <stddef.h>

#pragma GCC visibility push(default)

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_memalign(size_t unit, size_t size) __asm__("__libc_memalign");
void libc_free(void *block) __asm__("__libc_free");

void *malloc(size_t size);
void free(void *block);
int posix_memalign(void **block, size_t unit, size_t size);
void *new_aligned(size_t size, size_t unit) __asm__("_ZnwmSt11align_val_t");
void *new_plain(size_t size) __asm__("_Znwm");
void delete_sized(void *block, size_t size) __asm__("_ZdlPvm");
void *use_own_new(size_t size, size_t unit);

#pragma GCC visibility pop

void *malloc(size_t size)
{
    return libc_malloc(size);
}

void free(void *block)
{
    libc_free(block);
}

int posix_memalign(void **block, size_t unit, size_t size)
{
    return (*block = libc_memalign(unit, size)) ? 0 : ENOMEM;
}

/* The word before the block holds the alignment that was asked for. */
void *new_aligned(size_t size, size_t unit)
{
    size_t *block = (size_t *)((char *)libc_memalign(unit, size + unit) + unit);
    block[-1] = unit;
    return block;
}

void *new_plain(size_t size)
{
    return new_aligned(size, 16);
}

void delete_sized(void *block, size_t size)
{
    libc_free((char *)block - ((size_t *)block)[-1]);
}

/* In the library these calls pass its slots. */
void *use_own_new(size_t size, size_t unit)
{
    free(malloc(size));
    return unit ? new_aligned(size, unit) : new_plain(size);
}
