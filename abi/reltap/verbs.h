/* A registrar that makes a cache's regions the memory regions of an RDMA protection domain. Link
 * with -lreltap-verbs -lreltap. Close the cache before the domain. Since ABI 1.1.
 *
 *     options.register_region = reltap_verbs_register;
 *     options.deregister_region = reltap_verbs_deregister;
 *     options.data = pd;
 *     ...
 *     struct ibv_sge piece = {(uintptr_t)buffer, length, (uint32_t)region->key};
 */
#ifndef RELTAP_VERBS_H
#define RELTAP_VERBS_H

#include "cache.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A reltap_register_fn, whose data is a `struct ibv_pd *`. `access` is a set of IBV_ACCESS_ flags,
 * and remote writes and atomics bring IBV_ACCESS_LOCAL_WRITE with them. `key` becomes the lkey, and
 * `handle` the `struct ibv_mr *`, which has the rkey. IBV_ACCESS_ZERO_BASED gives -EINVAL. */
RELTAP_API int reltap_verbs_register(reltap_region *region, void *pd);

/* A reltap_deregister_fn. */
RELTAP_API void reltap_verbs_deregister(const reltap_region *region, void *pd);

#ifdef __cplusplus
}
#endif
#endif
