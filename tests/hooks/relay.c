/* A second caller of the functions that the tests hook. */
#include "callees.h"

#include <stdio.h>

int relay(int x)
{
    volatile int result = identity(x);
    return result;
}

void *const imported[] = {spread, snprintf};
