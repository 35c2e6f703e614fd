/* The memory service. The other services keep their handles in a plugin's pool as well. */
#ifndef HOST_SERVICES_MEMORY_H
#define HOST_SERVICES_MEMORY_H

#include "base/error.h"

#include <errno.h>
#include <reltap/memory.h>

extern const reltap_memory_service MEMORY_SERVICE;

/* The pool of the plugin whose session this is. Fails for any other session, and in a callback. */
int memory_of(reltap_session *session, reltap_pool **pool);

/* The first line of a service's `open`, whose result is to go in `handle`. */
static inline int service_open(reltap_session *session, const void *handle, reltap_pool **pool)
{
    if (handle)
        return memory_of(session, pool);
    fail_with(EINVAL, "a service's open: the place for its handle is NULL");
    return -EINVAL;
}

void *memory_allocate(reltap_pool *pool, uint64_t bytes);
void memory_free(reltap_pool *pool, void *block);

/* Frees all of it. `pool` may be NULL. */
void memory_close(reltap_pool *pool);

#endif
