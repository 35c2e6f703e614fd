reltap_verbs_register(3)

# NAME

reltap_verbs_register, reltap_verbs_deregister - make a cache's regions the
memory regions of an RDMA protection domain

# SYNOPSIS

```
#include <reltap/verbs.h>

int reltap_verbs_register(reltap_region *region, void *pd);
void reltap_verbs_deregister(const reltap_region *region, void *pd);
```

Link with *-lreltap-verbs -lreltap -libverbs*.

# DESCRIPTION

Give these two to *reltap_cache_open*(3), with a _struct ibv_pd \*_ as its _data_.
Close the cache before the domain.

The _access_ of a get is a set of the flags of *ibv_reg_mr*(3). Remote writes and
atomics bring *IBV_ACCESS_LOCAL_WRITE* with them. A get can hit a region that has
more flags than it gave, so give one that changes behaviour, such as
*IBV_ACCESS_RELAXED_ORDERING*, in every get on a cache or in none.

A region's _key_ is its lkey. Its _handle_ is the _struct ibv_mr \*_, which has the
rkey. Addresses in work requests are the process's own. A peer with the rkey
reaches the whole region until that is deregistered, which
*reltap_cache_invalidate*(3) brings about.

Unbind any memory window before its region is put: the device refuses to
deregister a region that has one, which is logged and stays pinned.

A parent's regions survive a *fork*(2) where *ibv_is_fork_initialized*(3) says so,
as it does from Linux 5.13.

# RETURN VALUE

0, or a negative errno with a message in *reltap_error*(3).

# ERRORS

Those of *ibv_reg_mr*(3), among them:

*ENOMEM*
	The device is full, or *RLIMIT_MEMLOCK* is reached. The cache evicts and
	retries.

*EPERM*
	*RLIMIT_MEMLOCK* is 0.

*EFAULT*
	The range is not all mapped, or cannot be pinned with that access.

*EINVAL*
	A pointer is NULL, or _access_ has *IBV_ACCESS_ZERO_BASED*, which would move
	the addresses of the other gets that share the region.

# VERSIONS

ABI 1.1.

# SEE ALSO

*reltap_cache_open*(3), *reltap_ofi_open*(3), *ibv_reg_mr*(3)
