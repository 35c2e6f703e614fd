/* Following a fabric until it closes, after which libfabric may be unloaded. fi_close is inline
 * and has no relocation, so the fabric is given a copy of its operations with our `close`. */
#ifndef LIBFABRIC_FABRICS_H
#define LIBFABRIC_FABRICS_H

#include <rdma/fabric.h>

/* Takes over one import_hold, and drops it when the fabric closes. */
void fabrics_follow(struct fid_fabric *fabric);

#endif
