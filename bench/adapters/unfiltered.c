/* The half of an adapter that is idle for a monitor that reports every release as it happens. */
#include "adapter.h"

int adapter_watch(void *address, size_t length)
{
    return 0;
}

void adapter_sync(void)
{
}
