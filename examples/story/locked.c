/* A registrar at its smallest. */
#include "device.h"

#include <errno.h>
#include <sys/mman.h>

static int lock_pages(reltap_region *region, void *data)
{
    return mlock(region->address, region->length) == 0 ? 0 : -errno;
}

static void unlock_pages(const reltap_region *region, void *data)
{
    munlock(region->address, region->length);
}

void open_locked_pages(struct device *device)
{
    *device = (struct device){.options = {.size = sizeof device->options,
                                          .register_region = lock_pages,
                                          .deregister_region = unlock_pages}};
}
