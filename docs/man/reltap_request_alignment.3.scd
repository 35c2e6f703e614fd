reltap_request_alignment(3)

# NAME

reltap_request_alignment, reltap_withdraw_alignment - align large heap blocks

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_request_alignment(reltap_session *session, uint64_t bytes,
                             uint64_t from, reltap_alignment **request);
int reltap_withdraw_alignment(reltap_alignment *request);
```

# DESCRIPTION

*reltap_request_alignment*() asks that malloc, calloc, realloc and new align
blocks of _from_ bytes or more to _bytes_. A block gets the strictest alignment
among the live requests that apply to its size. If that cannot be had, the block
is allocated as usual.

An allocator is left alone if it cannot be known to take an aligned block back
safely. The call then still succeeds, and the session's log gets a warning with
the reason.

glibc's, or a sanitizer's
	Aligned.

jemalloc, tcmalloc or mimalloc, as a shared library that is no debugging build
	Aligned. They trust the size that a sized delete or sdallocx gives, and an
	aligned block may be in a larger class, so hooks on those calls stay for good.

Another library
	Aligned if it has its own posix_memalign and free, and no sized free or delete.

Linked into the program, or behind another interposer's wrapper
	Left alone.

A replaced operator new is never bypassed or given another alignment. It gains
only if it calls malloc and returns that very block.

A request ends with *reltap_withdraw_alignment*() or with its session. _request_
may be NULL.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-EINVAL*
	_bytes_ is not a power of two of at most 1 GiB.

*-EDEADLK*
	Called inside a callback.

# ENVIRONMENT

*RELTAP_ALIGN*
	off, on, or bytes=SIZE,from=SIZE. It replaces every request. on means
	bytes=32,from=12k.

# SEE ALSO

*reltap_open*(3), *reltap-plugin*(7)
