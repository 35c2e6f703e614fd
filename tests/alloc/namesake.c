/* A library that is no allocator, with functions that happen to have an allocator's names. */
#include <stdlib.h>

long vfree(long a, long b, long c, long d, long e)
{
    return a + b + c + d + e;
}

double tc_malloc(long a, double b)
{
    return (double)a + b;
}

void free_sized(void *block, size_t size)
{
    free(block);
}
