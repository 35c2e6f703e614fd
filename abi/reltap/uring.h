/* A registrar that makes a cache's regions the fixed buffers of an io_uring. Link with
 * -lreltap-uring -lreltap. It belongs to no session, so close it yourself, after the cache.
 *
 *     options.register_region = reltap_uring_register;
 *     options.deregister_region = reltap_uring_deregister;
 *     options.data = uring;
 *     ...
 *     io_uring_prep_write_fixed(sqe, fd, buffer, length, offset, (int)region->key);
 */
#ifndef RELTAP_URING_H
#define RELTAP_URING_H

#include "cache.h"

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring; /* liburing's */
typedef struct reltap_uring reltap_uring;

typedef struct reltap_uring_options {
    uint32_t size;
    uint32_t entries; /* in the ring's buffer table; default 1024, and Linux allows 16384 */
} reltap_uring_options;

/* Gives the ring an empty buffer table, which needs Linux 5.19. The ring must have none yet, and
 * must outlive the registrar. `options` may be NULL. */
RELTAP_API int reltap_uring_open(struct io_uring *ring, const reltap_uring_options *options,
                                 reltap_uring **uring);

/* The same for a ring's descriptor, which must stay open while the registrar lives. Since ABI 1.2.
 */
RELTAP_API int reltap_uring_open_descriptor(int ring, const reltap_uring_options *options,
                                            reltap_uring **uring);

/* Removes the table, unless this is the child of a fork. NULL is accepted. */
RELTAP_API int reltap_uring_close(reltap_uring *uring);

/* A reltap_register_fn. `key` becomes the buffer index. A fixed buffer is always writable, so
 * `access` is ignored and read-only memory gives -EFAULT. A full table gives -ENOSPC. The child of
 * a fork shares the table with its parent and gets -EPERM: it needs a ring of its own. The
 * parent's regions survive the fork. */
RELTAP_API int reltap_uring_register(reltap_region *region, void *uring);

/* A reltap_deregister_fn. Requests that were already submitted keep their pages. */
RELTAP_API void reltap_uring_deregister(const reltap_region *region, void *uring);

#ifdef __cplusplus
}
#endif
#endif
