reltap_uring_open(3)

# NAME

reltap_uring_open, reltap_uring_open_descriptor, reltap_uring_close,
reltap_uring_register, reltap_uring_deregister - make a cache's regions the fixed
buffers of an io_uring

# SYNOPSIS

```
#include <reltap/uring.h>

int reltap_uring_open(struct io_uring *ring,
                      const reltap_uring_options *options,
                      reltap_uring **uring);
int reltap_uring_open_descriptor(int ring,
                                 const reltap_uring_options *options,
                                 reltap_uring **uring);
int reltap_uring_close(reltap_uring *uring);
int reltap_uring_register(reltap_region *region, void *uring);
void reltap_uring_deregister(const reltap_region *region, void *uring);
```

Link with *-lreltap-uring -lreltap -luring*.

# DESCRIPTION

*reltap_uring_open*() gives _ring_ an empty table of _options->entries_ fixed
buffers: 1024 if that is 0 or _options_ is NULL, and at most 16384. It needs
Linux 5.19. *reltap_uring_open_descriptor*(), since ABI 1.2, does the same for a
ring that was made without liburing. Its descriptor must stay open.

Give *reltap_uring_register*() and *reltap_uring_deregister*() to
*reltap_cache_open*(3), with _uring_ as its _data_. A region's _key_ is then the
buffer index for *io_uring_prep_write_fixed*(3) and its kin. A fixed buffer is
always readable and writable, so _access_ is ignored.

*reltap_uring_close*() removes the table. The registrar belongs to no session:
close the cache, then the registrar, then the ring.

The child of a *fork*(2) shares the table with its parent, and none of these
calls changes it there. The parent's regions survive the fork.

On a ring with *IORING_SETUP_SINGLE_ISSUER* only the issuer can unpin, so call the
cache from that thread alone, and ask for no drain thread. A region that ends on
another thread is logged, and stays pinned until its slot is used again.

# RETURN VALUE

0, or a negative errno with a message in *reltap_error*(3).

# ERRORS

*EBUSY*
	The ring has a buffer table already.

*EBADF*, *EOPNOTSUPP*
	The descriptor is not a ring's.

*EINVAL*, *E2BIG*
	A pointer is NULL, _options_ is wrong, or the kernel is too old.

*ENOSPC*, *ENOMEM*
	The table is full, or *RLIMIT_MEMLOCK* is reached. The cache evicts and
	retries.

*EFAULT*, *EOPNOTSUPP*
	The range is not writable memory, is a disk file's, or is more than the
	kernel takes in one buffer. Older kernels take 1 GiB; the registrar sets no
	limit of its own.

*EEXIST*
	The ring has *IORING_SETUP_SINGLE_ISSUER*, and another thread is its issuer.

*EPERM*
	The registrar was opened before a fork, and this is the child.

# SEE ALSO

*reltap_cache_open*(3), *io_uring_register_buffers*(3)
