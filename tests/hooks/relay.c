/* A second caller of the functions that the tests hook. */
#include "callees.h"

#include <stdio.h>
#include <stdlib.h>

int relay(int x)
{
    volatile int result = identity(x);
    return result;
}

void relay_free(void *block)
{
    free(block);
    __asm__ volatile(""); /* not a tail call */
}

void *const imported[] = {spread, snprintf};

#ifdef OWN_IDENTITY
__attribute__((weak)) int identity(int x)
{
    return -x;
}
#endif
