/* Stands in for GOTCHA, which no distribution packages: a call of that name overwrites a slot. */
#include "slot_writer.h"

void *gotcha_wrap(void *handle, const char *name, void *wrapper)
{
    return overwrite_slot(handle, name, wrapper);
}

int negated(int x)
{
    return -x;
}
