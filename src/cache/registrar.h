/* What the registrars share. */
#ifndef CACHE_REGISTRAR_H
#define CACHE_REGISTRAR_H

#include <reltap/cache.h>

/* A program that calls a registrar itself may pass the shorter region of an older ABI. */
static inline void mark_survives_fork(reltap_region *region)
{
    if (region->size >= offsetof(reltap_region, flags) + sizeof region->flags)
        region->flags |= RELTAP_REGION_SURVIVES_FORK;
}

#endif
