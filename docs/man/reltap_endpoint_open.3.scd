reltap_endpoint_open(3)

# NAME

reltap_endpoint_open, reltap_endpoint_close, reltap_endpoint_address,
reltap_connect, reltap_endpoint_get_statistics - endpoints for messages over shared memory or libfabric

# SYNOPSIS

```
#include <reltap/transport.h>

int reltap_endpoint_open(const reltap_endpoint_options *options,
                         reltap_endpoint **endpoint);
int reltap_endpoint_close(reltap_endpoint *endpoint);
int reltap_endpoint_address(reltap_endpoint *endpoint, void *address,
                            uint64_t capacity);
int reltap_connect(reltap_endpoint *endpoint, const void *address,
                   uint64_t length, reltap_peer **peer);
int reltap_endpoint_get_statistics(reltap_endpoint *endpoint,
                                   reltap_endpoint_statistics *statistics);
```

Link with *-lreltap-transport -lreltap*.

# DESCRIPTION

*reltap_endpoint_open*() opens an endpoint. It needs no session, and may be used
by one thread at a time. _options_ may be NULL.

_transport_
	"shm", the default, or "ofi".

_flags_
	For shm: *RELTAP_ENDPOINT_NO_XPMEM* and *RELTAP_ENDPOINT_NO_VM_READ* each rule
	out one way of copying large messages. With both, all go through shared memory.

_provider_, _node_
	For ofi: libfabric's provider, and the local address to bind.

_align_bytes_, _align_from_
	For ofi: a *reltap_request_alignment*(3) to hold while the endpoint is open.

_max_registered_bytes_
	For ofi: the limit of its registration cache.

_connect_timeout_ms_
	For ofi: how long a peer may take to answer at first. The default is a minute.

*reltap_endpoint_address*() writes at most *RELTAP_ADDRESS_MAX* opaque bytes and
zeroes the rest of the buffer. Carry them to the other process by any means.

*reltap_connect*() makes a peer of the endpoint at _address_, without waiting.
Both sides connect once, in any order, and either may send at once.

*reltap_endpoint_get_statistics*() gives the number of live peers, the memory that
each takes, the bytes received by each way of copying, and the hits and misses of
XPMEM attachments or libfabric registrations.

*reltap_endpoint_close*() ends pending transfers with *ECANCELED* and frees the
peers. On ofi it waits up to a second for frames to leave. It is the only call that
the child of a *fork*(2) may make on an inherited endpoint.

# RETURN VALUE

0, or for *reltap_endpoint_address*() the address's length. On failure, a negative
errno with a message in *reltap_error*(3).

# ERRORS

*EINVAL*, *E2BIG*
	A pointer is NULL, a struct is wrong, or the address is damaged.

*EPROTONOSUPPORT*
	The transport is unknown, or was not built.

*ENODEV*
	libfabric has no such provider on that node.

*ENOSPC*
	The address does not fit.

*EAFNOSUPPORT*
	The address is for another transport or provider.

*EISCONN*
	The endpoint has connected to that address before.

*ECONNRESET*
	The shm peer is gone, or is on another machine.

*EACCES*
	The shm peer belongs to another user.

*EMFILE*, *ENOMEM*, *EFBIG*
	A resource limit was met. RLIMIT_FSIZE covers shared memory too.

*ECHILD*
	The endpoint was opened before a fork, and this is the child.

# SEE ALSO

*reltap_send*(3), *reltap_cache_open*(3), *fi_getinfo*(3)
