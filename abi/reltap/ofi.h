/* A registrar that makes a cache's regions the memory regions of a libfabric domain. Link with
 * -lreltap-ofi -lreltap. It belongs to no session, so close it yourself, after the cache. Since
 * ABI 1.1.
 *
 *     options.register_region = reltap_ofi_register;
 *     options.deregister_region = reltap_ofi_deregister;
 *     options.data = ofi;
 *     ...
 *     fi_send(endpoint, buffer, length, fi_mr_desc(region->handle), peer, context);
 */
#ifndef RELTAP_OFI_H
#define RELTAP_OFI_H

#include "cache.h"

#ifdef __cplusplus
extern "C" {
#endif

struct fi_info; /* these three are libfabric's */
struct fid_domain;
struct fid_ep;
typedef struct reltap_ofi reltap_ofi;

typedef struct reltap_ofi_options {
    uint32_t size;
    uint32_t reserved;
    struct fid_ep *endpoint; /* that regions are bound to; needed only in the mode FI_MR_ENDPOINT */
    /* Unless the provider makes its own keys, regions get this key and those above it, so the lower
     * ones are left to the program. */
    uint64_t first_key;
} reltap_ofi_options;

/* `info` is what the domain was opened with. The domain must outlive the registrar. `options` may
 * be NULL. */
RELTAP_API int reltap_ofi_open(struct fid_domain *domain, const struct fi_info *info,
                               const reltap_ofi_options *options, reltap_ofi **ofi);

/* NULL is accepted. */
RELTAP_API int reltap_ofi_close(reltap_ofi *ofi);

/* A reltap_register_fn. `access` is a set of FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ
 * and FI_REMOTE_WRITE. `handle` becomes the `struct fid_mr *`, and `key` its remote key. Without
 * FI_MR_VIRT_ADDR, a peer gives offsets from the region's `address`, and not from the get's. */
RELTAP_API int reltap_ofi_register(reltap_region *region, void *ofi);

/* A reltap_deregister_fn. */
RELTAP_API void reltap_ofi_deregister(const reltap_region *region, void *ofi);

#ifdef __cplusplus
}
#endif
#endif
