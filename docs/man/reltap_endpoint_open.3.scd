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
by one thread at a time. The library starts none. _options_ may be NULL.

_transport_
	"shm", the default, or "ofi", which is built only with libfabric.

_flags_
	For shm: *RELTAP_ENDPOINT_NO_XPMEM* and *RELTAP_ENDPOINT_NO_VM_READ* each rule
	out one way of copying large messages. With both, all go through shared memory.

_provider_, _node_
	For ofi: libfabric's provider, and the local address to bind. The endpoint is
	the first that offers *FI_EP_RDM*, *FI_MSG* and *FI_TAGGED*. It accepts
	*FI_MR_LOCAL*, *FI_MR_ENDPOINT*, *FI_MR_PROV_KEY*, *FI_MR_VIRT_ADDR* and
	*FI_MR_ALLOCATED*.

_align_bytes_, _align_from_
	For ofi: a *reltap_request_alignment*(3) to hold while the endpoint is open.

_max_registered_bytes_
	For ofi: the limit of its registration cache. Without *FI_MR_LOCAL* it opens
	none, and hooks nothing.

_connect_timeout_ms_
	For ofi: how long a peer may take to answer at first. The default is a minute.

*reltap_endpoint_address*() writes at most *RELTAP_ADDRESS_MAX* opaque bytes and
zeroes the rest of the buffer. Carry them to the other process by any means.

*reltap_connect*() makes a peer of the endpoint at _address_, without waiting.
Both sides connect once, in any order, and either may send at once. After a failure,
open a new endpoint.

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

# NOTES

A call that meets a resource limit raises no signal, and can be repeated. The
library's descriptors are never 0, 1 or 2, though libfabric's and libxpmem's can be.
It can be unloaded once every endpoint is closed.

It links libfabric, so users of shm load that too. Debian's build brings in PSM,
which takes 0.2 s to load and installs signal handlers unless *IPATH_NO_BACKTRACE*
is set.

## shm

Each direction between two peers has a segment of shared memory with no name, so nothing
is left in /dev/shm however a process ends. Peers must share a network namespace. Each
peer takes 145 KiB and two descriptors on either side.

A message under 16 KiB is copied into the segment and out again. A larger one takes one
copy from the sender's buffer, with the XPMEM kernel module or else *process_vm_readv*(2),
unless both are denied. From 64 KiB it goes by whichever of the two ways has been faster
for that peer and size.

XPMEM is used when _/dev/xpmem_ and _libxpmem.so.0_ are both present. The endpoint
then exports its process to its own user, unless the process is not dumpable. Up to
16 attachments of 16 MiB are kept for each peer. Peers in different pid namespaces
may be unable to copy directly.

Linux lets a user have no more descriptors on their way through sockets than
*RLIMIT_NOFILE*. Until a segment can be handed over, messages travel on the socket,
more slowly. 256 processes can all connect to each other under a limit of 1,024.

## ofi

A message of up to 32 KiB, or from a buffer that cannot be registered, is copied in frames
of 8 KiB. A larger one goes from the sender's buffer to the receiver's. Where the provider
needs buffers registered they go through the registration cache, so they may be freed
between transfers. An endpoint takes 515 KiB and each peer 268 KiB, besides the provider's
own memory.

A child that is forked after its parent has used verbs cannot use it.

Two endpoints of libfabric's shm provider in one process read each other's memory,
so once they have connected, neither is freed until both are closed. That provider
also keeps 16 MiB mapped for each peer until the endpoint closes.

Before libfabric 1.18, the tcp provider crashes if it is closed while a large
message has half arrived. If the rest does not come within a second, closing leaves
the provider's memory and sockets open until the process ends. A peer that is half
way through receiving then does not learn that the endpoint has closed.

The verbs provider of 1.17 and 2.6 crashes if one of its flow-control messages
arrives between an endpoint's last progress and its close. Closing makes progress
last, so that window is short. *FI_OFI_RXM_USE_SRX=1* turns those messages off.

# SEE ALSO

*reltap_send*(3), *reltap_cache_open*(3), *fi_getinfo*(3)
