reltap_watch_checked(3)

# NAME

reltap_watch_checked, reltap_check_pages, reltap_check_close - watch a range for
a cache, and notice when another process cuts it

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_watch_checked(reltap_subscription *subscription,
                         const void *address, uint64_t length,
                         reltap_check **check);
int reltap_check_pages(const reltap_check *check, const void *address,
                       uint64_t length);
int reltap_check_close(reltap_check *check);
```

# DESCRIPTION

Another process, io_uring or a write with *O_DIRECT* can take pages out of a file
or of shared memory, and no release is heard. *reltap_watch_checked*() is
*reltap_watch*(3) for a cache that must not go stale then. Call it before each
pin. What it does depends on the memory:

Private anonymous memory, a loaded object's data, a private heap on huge pages
	It sets _\*check_ to NULL. So it does for addresses where nothing is mapped.

Shared memory, and files that are mapped shared
	It sets _\*check_ to a check. Before each hit, give that and the range of the
	hit to *reltap_check_pages*(). A cache that cannot passes NULL for _check_,
	and is then refused this memory.

Files that are mapped privately, and devices
	It refuses, and leaves no watch. Register the range for each use.

*reltap_check_close*() ends a check, and *reltap_unwatch*(3) its watch. Checks also
end with their subscription.

*reltap_check_pages*() takes no lock and is callback-safe. The other two may be
called wherever *reltap_watch*(3) may.

## What a check costs

A check maps the pages a second time, with no access, and reads in
_/proc/self/pagemap_ whether that mapping still has them. So making one faults the
pages in, counts as one more attachment of a System V segment, and holds a
descriptor for as long as the process has any check.

Shared memory is refused where that cannot be done: on hugetlbfs, past the end of
a file, in a process that is not dumpable or has added a seccomp filter, and while
4,096 mappings are being checked already.

# RETURN VALUE

*reltap_watch_checked*() returns what *reltap_watch*(3) does, and the others 0. On
failure a negative errno, and *reltap_error*(3) names the cause. Where a check is
passed in, NULL is accepted.

# ERRORS

*-ENODEV*
	Part of the range is a device's mapping.

*-ENOTSUP*
	Part of it can be cut from outside and cannot be checked, or _/proc_ cannot be
	read.

*-ESTALE*
	A page may have been cut since the check was made, or this is the child of a
	fork. Forget the entry.

*reltap_watch_checked*() can also fail as *reltap_watch*(3) does.

# VERSIONS

ABI 1.2.

# SEE ALSO

*reltap_watch*(3), *reltap_cache_open*(3)
