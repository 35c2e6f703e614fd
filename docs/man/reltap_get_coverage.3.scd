reltap_get_coverage(3)

# NAME

reltap_get_coverage, reltap_get_statistics - ask which releases will be heard

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_get_coverage(reltap_subscription *subscription,
                        reltap_coverage *coverage);
int reltap_get_statistics(reltap_session *session,
                          reltap_statistics *statistics);
```

# DESCRIPTION

*reltap_get_coverage*() repairs any hook that was displaced, releases scratch
memory in each way, and says what the subscription hears. No subscriber hears the
test, which is left out while the process has 64 subscriptions. It takes the loader's lock. Call it after subscribing and after
*RELTAP_EVENT_COVERAGE_LOST*.

_sources_
	The sources that serve the subscription.

_ways_
	What it hears: calls by name, releases inside libc, the allocator's, inline
	system calls, and cuts of mapped files.

_late_
	The ways heard only afterwards. If there are any, call *reltap_sync*(3) before
	trusting a cached entry.

_cacheable_
	1 if that is enough to cache registrations by address.

_reason_
	What is denied or missing.

_needed_
	The ways that this process is known to use. The inline way stands for the
	instructions that only the kernel source hears, and is needed only on evidence
	of one. Since ABI 1.2.

Every loaded object is searched for system calls once a subscription to releases
has asked for its coverage, or is *RELTAP_SUBSCRIBE_WATCHED* or
*RELTAP_SUBSCRIBE_AGAIN*. The runtimes of Go and of the sanitizers are left alone.
The kernel source serves only watched ranges, so where it is needed no other
subscription is _cacheable_.

*reltap_get_statistics*() gives the process's counts of subscriptions, objects,
rewritten slots and sites, watches, deliveries and gaps. It may be called from a
callback.

## Releases that are reported wide

These are flagged *RELTAP_FLAG_CONSERVATIVE*, because they may name pages that stay.

- A cut of a file on a disk includes up to 2 MiB on each side, with 4 KiB pages. The
  kernel drops the whole of a large folio that is pinned.
- An *mremap*(2) of a range with holes reports the whole destination.
- Where the extent cannot be learned, as without /proc, the report is of everything
  that the call could release. For a truncation that is all memory. So it is once
  the program has installed a seccomp filter, since reltap then opens no file.
- Without the site source, or under an allocator that makes its own system calls,
  each freed block that touches a watched page is reported.

Huge pages are reported at their real size. Copy-on-write after *fork*(2) raises
*RELTAP_EVENT_FORK*, and no release.

## Objects that are patched late, or not at all

An object is patched before its constructors run, in any namespace. The exception is
one that was built with -nostartfiles, is loaded by *dlmopen*(3) or belongs to a
program built with -pg, if it also has no RELRO or the site source is off. That is
patched at the next *dlopen*(3), *dlsym*(3), *dlclose*(3) or change of subscriptions
or hooks, and is counted in _late_objects_. What it may have released is a gap.

Coverage loses the imported way, and _reason_ names the object, in these cases:

- Its slots may not be written. That includes a sealed RELRO, and a PLT entry that
  the loader's tunable plt_rewrite has made a direct jump where writing code is denied.
- Memory ran out while it was being hooked. This call tries again.
- An *LD_AUDIT* library makes the loader bind each call anew, and the object is for
  aarch64 or was linked by mold. *LD_BIND_NOW=1* avoids that.

A thread that is inside the lazy resolver while its slot is being patched can
overwrite the patch. The site source still hears that slot's releases, and this call
repairs it. Where writing code is denied, *dlsym*(3) returns hooked pointers.

## System calls that the search can miss

The search decodes each function from its start, and traces a call's number back
through that function. Assembly can mislead it in two ways: by jumping into the middle
of another function with a number of its own, or by putting data among a function's
instructions. Only the kernel source hears such a call, and the call does not start it.

## When the kernel source starts for io_uring

A ring is evidence once it is given a madvise, or where reltap cannot see what it is
given: it is polled by the kernel (SQPOLL), entered by a registered index, or lies in
the program's own memory. A madvise that was submitted before anything could cache,
and is still waiting, is not noticed.

## Debuggers and other interposers

A breakpoint or uprobe on *munmap*(2) or its kin does no harm, unless it was on the
system call instruction before reltap started. Open MPI's hooks, UCX's and other copies
of reltap all hear each release, whichever starts or stops first, and reltap may report
one twice. Under AddressSanitizer, each freed block that touches a watched page is
reported.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.
Short coverage is no failure.

# ENVIRONMENT

*RELTAP_CACHE_ON_RELOC*
	If on, _cacheable_ does not need the releases inside libc.

# SEE ALSO

*reltap_subscribe*(3), *patch-audit*(1)
