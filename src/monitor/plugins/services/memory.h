/* The memory service. The other services keep their handles in a plugin's pool as well. */
#ifndef MONITOR_PLUGINS_SERVICES_MEMORY_H
#define MONITOR_PLUGINS_SERVICES_MEMORY_H

#include <reltap/memory.h>

extern const reltap_memory_service MEMORY_SERVICE;

/* The pool of the plugin whose session this is. Fails for any other session, and in a callback. */
int memory_open(reltap_session *session, reltap_pool **pool);

void *memory_allocate(reltap_pool *pool, uint64_t bytes);
void memory_free(reltap_pool *pool, void *block);

/* Frees all of it. `pool` may be NULL. */
void memory_close(reltap_pool *pool);

#endif
