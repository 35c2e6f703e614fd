reltap_send(3)

# NAME

reltap_send, reltap_receive, reltap_progress - pass ordered messages between endpoints

# SYNOPSIS

```
#include <reltap/transport.h>

int reltap_send(reltap_peer *peer, const void *buffer, uint64_t length,
                reltap_transfer *transfer);
int reltap_receive(reltap_peer *peer, void *buffer, uint64_t capacity,
                   reltap_transfer *transfer);
int reltap_progress(reltap_endpoint *endpoint);
```

Link with *-lreltap-transport -lreltap*.

# DESCRIPTION

*reltap_send*() and *reltap_receive*() start a transfer of any size, 0 included,
and never wait. The nth receive from a peer gets its nth send. Set _transfer->size_
first, and leave the transfer and the buffer alone while _transfer->status_ is
*RELTAP_PENDING*. The status then becomes 0 or a negative errno, and
_transfer->length_ the length of the message.

A send has ended when its buffer is free again. For a large message, or when the
peer's queue is full, that is not before the peer receives.

*reltap_progress*() moves what can be moved, and notices peers that are gone. Both
sides must call it until their transfers have ended. It visits every live peer.

## A peer that goes

Its memory and descriptors are freed once that is noticed, and the handle lasts
until the endpoint closes. Messages that it sent can still be received, even if it
went before *reltap_connect*(3).

On shm, that is noticed after 20 ms of silence. A child of *\_Fork*() or *clone*(2)
hides its parent's death until it exits or calls *execve*(2).

On ofi, a peer that closes says so. One that dies is found by probes, sent after
250 ms of silence while a transfer is pending and after 2 s while none is. Over tcp
and verbs that takes about a second more, and the wait doubles while probes go
unanswered. libfabric's shm and udp providers never notice a peer that is killed, and
its transfers stay pending.

# RETURN VALUE

0, or for *reltap_progress*() the number of transfers that it ended. On failure, a
negative errno with a message in *reltap_error*(3).

# ERRORS

From a call:

*EINVAL*
	A pointer is NULL, or _transfer->size_ is not set.

*ECHILD*
	The endpoint was opened before a fork, and this is the child.

As a status:

*EMSGSIZE*
	The buffer holds only the start of the message. The next is unharmed.

*ECANCELED*
	The endpoint was closed.

As a status, and from every later call for that peer and direction:

*ECONNRESET*
	The peer is gone, and a receive has had all that it left.

*EPROTO*
	The peer sent something corrupt.

# EXAMPLES

An endpoint sends to itself.

```
#include <string.h>
#include <reltap/transport.h>

int main(void)
{
	reltap_endpoint *endpoint;
	reltap_peer *self;
	char address[RELTAP_ADDRESS_MAX], text[16];
	reltap_transfer out = {.size = sizeof out}, in = {.size = sizeof in};
	if (reltap_endpoint_open(NULL, &endpoint) < 0 ||
	    reltap_endpoint_address(endpoint, address, sizeof address) < 0 ||
	    reltap_connect(endpoint, address, sizeof address, &self) < 0 ||
	    reltap_send(self, "hello", 6, &out) < 0 ||
	    reltap_receive(self, text, sizeof text, &in) < 0)
		return 1;
	while (out.status == RELTAP_PENDING || in.status == RELTAP_PENDING)
		reltap_progress(endpoint);
	reltap_endpoint_close(endpoint);
	return in.status != 0 || strcmp(text, "hello") != 0;
}
```

# SEE ALSO

*reltap_endpoint_open*(3)
