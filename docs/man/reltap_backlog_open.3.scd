reltap_backlog_open(3)

# NAME

reltap_backlog_open, reltap_backlog_close, reltap_backlog_add,
reltap_backlog_overlaps, reltap_backlog_drain, reltap_backlog_descriptor - note
releases in a callback, and act on them in a safe thread

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_backlog_open(reltap_backlog **backlog);
int reltap_backlog_close(reltap_backlog *backlog);
void reltap_backlog_add(reltap_backlog *backlog, const void *address,
                        uint64_t length);
int reltap_backlog_overlaps(const reltap_backlog *backlog,
                            const void *address, uint64_t length);
int reltap_backlog_drain(reltap_backlog *backlog, reltap_backlog_fn act,
                         void *data);
int reltap_backlog_descriptor(reltap_backlog *backlog);

typedef void (*reltap_backlog_fn)(void *address, uint64_t length,
                                  void *data);
```

# DESCRIPTION

A release callback may run inside *malloc*(3) or a signal handler, where it
cannot take a cache's lock or deregister memory. It can add the range to a
backlog, which another call or thread drains later. A subscription with the
option _backlog_ does that with no callback. A plugin finds the same six
functions in the service *reltap.backlog/1*.

*reltap_backlog_open*() makes an empty backlog. It belongs to no session,
subscribes to nothing and starts no thread. End the subscriptions that feed it
before *reltap_backlog_close*(), which accepts NULL.

*reltap_backlog_add*() notes a range, rounded outwards to 4 KiB. A range that
repeats, overlaps or adjoins a pending one shares its place. When all places, 512
or more, are taken, everything counts as released. So it does for a length of 512 TiB or
more, such as *UINT64_MAX*. Below that, a range of over 2 GiB takes two places.

*reltap_backlog_overlaps*() says whether any part of a range is pending. A range
is pending from when it is added until _act_ has returned for it, so a cache
that asks before each hit is never stale, however late it drains.

Those two calls never wait, keep _errno_, and may be made in any callback.

*reltap_backlog_drain*() calls _act_ for all that was added before the call, in
no particular order. "Everything" is a range that starts at 0. _act_ may lock,
allocate and release memory, and must not drain or close this backlog. Only one
thread at a time may drain a backlog.

*reltap_backlog_descriptor*() returns a descriptor for *poll*(2) that is
readable while there is something to drain, and now and then when there is not.
Do not read or close it: a drain resets it. The first call makes it,
close-on-exec and never 0, 1 or 2. From then on each drain, and the first
addition after one, makes two system calls.

The child of a *fork*(2) has a copy of what was pending, even if another thread
was draining it. To poll, the child asks for the descriptor again and gets its
own; the one that it inherited is left alone.

# RETURN VALUE

*reltap_backlog_overlaps*() returns 1 or 0. *reltap_backlog_drain*() returns
*RELTAP_BACKLOG_OVERFLOWED* if the places ran out since the last drain, and
otherwise 0. *reltap_backlog_descriptor*() returns the descriptor, and the others
0. On failure a negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-EINVAL*
	A pointer is NULL.

*-ENOMEM*
	No memory for the backlog.

*-EMFILE*, *-ENFILE*
	No descriptor is free.

# VERSIONS

ABI 1.1.

# SEE ALSO

*reltap_subscribe*(3), *reltap_watch*(3), *reltap_cache_open*(3)
