reltap_ofi_open(3)

# NAME

reltap_ofi_open, reltap_ofi_close, reltap_ofi_register, reltap_ofi_deregister -
make a cache's regions the memory regions of a libfabric domain

# SYNOPSIS

```
#include <reltap/ofi.h>

int reltap_ofi_open(struct fid_domain *domain, const struct fi_info *info,
                    const reltap_ofi_options *options, reltap_ofi **ofi);
int reltap_ofi_close(reltap_ofi *ofi);
int reltap_ofi_register(reltap_region *region, void *ofi);
void reltap_ofi_deregister(const reltap_region *region, void *ofi);
```

Link with *-lreltap-ofi -lreltap -lfabric*.

# DESCRIPTION

*reltap_ofi_open*() makes a registrar for _domain_, which was opened with _info_.
_options_ may be NULL, or give:

_endpoint_
	What each region is bound to. It is needed only in the mode *FI_MR_ENDPOINT*.

_first_key_
	Unless the provider makes its own keys, regions get this key and those above
	it, so the lower ones are left to the program. A key that is in use is passed
	over.

Give *reltap_ofi_register*() and *reltap_ofi_deregister*() to
*reltap_cache_open*(3), with _ofi_ as its _data_. The _access_ of a get is a set of
*FI_SEND*, *FI_RECV*, *FI_READ*, *FI_WRITE*, *FI_REMOTE_READ* and
*FI_REMOTE_WRITE*. A region's _handle_ is the _struct fid_mr \*_, and its _key_ is
the remote key. Without *FI_MR_VIRT_ADDR*, a peer gives offsets from the region's
_address_, and not from the get's.

The registrar takes no lock, so calls on the cache must keep to the domain's
threading model. Under *FI_THREAD_DOMAIN*, ask for no drain thread.

Registrations go past the cache that the verbs and efa providers keep of their own.
They survive a *fork*(2) there where *ibv_is_fork_initialized*(3) says so. The cxi
and lpp providers have no way past theirs, which hears only what libfabric's own
monitor does unless reltap's libfabric plugin feeds it.

The registrar belongs to no session: close the cache, then the registrar with
*reltap_ofi_close*(), which accepts NULL, and then the domain.

# RETURN VALUE

0, or a negative errno with a message in *reltap_error*(3).

# ERRORS

Those of *fi_mr_reg*(3), with *EIO* for one that has no errno. Besides:

*EINVAL*, *E2BIG*
	A pointer is NULL, or _options_ is wrong or lacks the _endpoint_.

*ENOSPC*, *ENOMEM*
	No free key was found, or memory or *RLIMIT_MEMLOCK* has run out. The cache
	evicts and retries.

# VERSIONS

ABI 1.1.

# SEE ALSO

*reltap_cache_open*(3), *reltap_verbs_register*(3), *fi_mr*(3)
