/* A second caller of the functions that the tests hook. */
#include "callees.h"

#include <stdio.h>

int relay(int x)
{
    volatile int result = identity(x);
    return result;
}

void *const imported[] = {spread, snprintf};

#ifdef OWN_IDENTITY
__attribute__((weak)) int identity(int x)
{
    return -x;
}
#endif
