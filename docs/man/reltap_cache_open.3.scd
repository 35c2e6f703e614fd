reltap_cache_open(3)

# NAME

reltap_cache_open, reltap_cache_close, reltap_cache_get, reltap_cache_lookup,
reltap_cache_put, reltap_cache_invalidate, reltap_cache_flush,
reltap_cache_drain, reltap_cache_descriptor, reltap_cache_get_statistics - cache
memory registrations until the memory is released

# SYNOPSIS

```
#include <reltap/cache.h>

int reltap_cache_open(reltap_session *session,
                      const reltap_cache_options *options,
                      reltap_cache **cache);
int reltap_cache_close(reltap_cache *cache);
int reltap_cache_get(reltap_cache *cache, const void *address,
                     uint64_t length, uint32_t access,
                     const reltap_region **region);
int reltap_cache_lookup(reltap_cache *cache, const void *address,
                        uint64_t length, uint32_t access,
                        const reltap_region **region);
int reltap_cache_put(reltap_cache *cache, const reltap_region *region);
int reltap_cache_invalidate(reltap_cache *cache, const void *address,
                            uint64_t length);
int reltap_cache_flush(reltap_cache *cache);
int reltap_cache_drain(reltap_cache *cache);
int reltap_cache_descriptor(reltap_cache *cache);
int reltap_cache_get_statistics(reltap_cache *cache,
                                reltap_cache_statistics *statistics);
```

Link with *-lreltap*.

# DESCRIPTION

*reltap_cache_open*() makes a cache that ends with _session_, or earlier by
*reltap_cache_close*(). Either deregisters every region, held or not, and no
other call on the cache may be running. A cache takes one of the 64 subscriptions
that a process can have. The _options_ are:

_register_region_
	Registers a region's _address_, _length_ and _access_, and may set its
	_handle_, _key_ and _flags_. It returns 0 or a negative errno. After *ENOMEM*,
	*ENOSPC*, *ENOBUFS*, *EAGAIN*, *EMFILE* or *EDQUOT* the cache evicts 1,
	2, 4, ... regions and asks again, until none is left. It waits up to two
	seconds for room that other threads are freeing. The function may explain a failure with *reltap_set_error*(3).

_deregister_region_
	Ends a registration. The region's memory may be gone. If it fails it
	calls *reltap_set_error*(3), and the cache logs that as an error.

_data_
	Is passed to both.

_max_regions_, _max_bytes_
	Limits that are met by evicting the least recently used; 0 is none. Held
	regions can exceed them. Between threads, the order of use is exact only to
	the nearest miss.

_alignment_
	A power of two on whose multiples regions start and end; at least the page
	size, which is the default. The memory around a get's range is registered
	with it, with the same rights, so the device must be able to pin that too.

_flags_
	*RELTAP_CACHE_OFF* makes each get register and each put deregister.
	*RELTAP_CACHE_DRAIN_THREAD* starts a thread, named reltap/cache, that drains
	whenever there is need. It takes a second subscription and a descriptor. The
	child of a fork has no such thread. *RELTAP_CACHE_TRUST_ALL* caches the
	memory that *reltap_watch_checked*(3) would check or refuse as any other.

The two functions run inside calls on the cache, on many threads at once, never
inside a release and with none of reltap's locks held. They may lock, allocate
and unmap. They must not call the cache, fork, or leave by *longjmp*(3) or an
exception.

*reltap_cache_get*() holds a region of whole pages that covers the range and has
every bit of _access_. The bits mean what the caller likes. The region may be
wider and grant more, but has no right on any page for which no get asked it. It
stays registered and unchanged until *reltap_cache_put*() ends the hold, from any
thread. On aarch64 its _address_ has the tag that the get's had, and it serves only
pointers with that tag. A get looks once for each distinct value of _access_ among
the regions, so keep those few. While the kernel source runs, each hit also calls
*reltap_sync*(3).

A get that misses takes in the regions that it overlaps and that have the same
rights, up to twice its own length and within _max_bytes_. Gets of just the same
pages gather their rights in one region. If the register function refuses such a
region, the get asks for only its own pages and rights.

*reltap_cache_lookup*() is a get that never registers. Where a get would miss, it
gives *-ENOENT* and counts nothing.

No get returns a region that was registered before one of the range's pages was
released.

A child, even of *\_Fork*() or *clone*(2), hits and deregisters nothing that its
parent registered, and may still put it. The parent forgets its
regions too, since copy-on-write can move their pages, unless the register function
gave them the flag *RELTAP_REGION_SURVIVES_FORK*.

*reltap_cache_invalidate*() forgets the regions that overlap a range, and
*reltap_cache_flush*() all of them. Those that are held are deregistered by
their last put.

A release only notes its range, and the next call on the cache deregisters.
*reltap_cache_drain*() is a call that does nothing else.
*reltap_cache_descriptor*() returns a descriptor for *poll*(2) that is readable
while a drain has work, and now and then when it has none. Do not read or close
it. The first call makes it, close-on-exec and never 0, 1 or 2. The child of a
fork asks again, and gets its own.

*reltap_cache_get_statistics*() fills in:

_caching_, _reason_
	0 and why, if the cache hears too few kinds of release to keep anything. A
	flush asks again.

_regions_, _bytes_
	What is registered now.

_hits_, _misses_, _uncached_
	Gets, and the misses whose region could not be kept. That happens where
	*reltap_watch_checked*(3) fails, while another thread registers the same
	range or forks, when memory has run out, and from the address 2^48 up.

_refused_
	The uncached misses on memory that others can cut and that cannot be checked.

_registrations_, _failures_, _deregistrations_, _failed_deregistrations_
	Calls of the two functions.

_merges_, _evictions_, _invalidations_
	Regions that were replaced by one with more pages or rights, given up for
	room, and forgotten.

_overflows_
	Times that over 512 separate releases were pending, so that all regions were
	forgotten.

Opening and closing take the dynamic loader's lock. So does the first get, flush
or request for statistics after a loss of coverage or in the child of a fork, and
any flush when not caching.

# RETURN VALUE

0 or the descriptor, or a negative errno with a message in *reltap_error*(3).

# ERRORS

*reltap_cache_get*() returns the error of _register_region_. Besides:

*EINVAL*
	A pointer or a function is NULL, a flag is unknown, the alignment is not a
	power of two, the range is empty or wraps, or the region is not held in this cache.

*E2BIG*
	_options_ sets a field that this library lacks.

*ENOMEM*
	There is no memory for the cache's own records.

*ENOENT*
	A lookup found no region.

*EMFILE*, *ENFILE*, *EAGAIN*
	The descriptor or the thread cannot be had.

*ENOSPC*
	The process has 64 subscriptions already.

*EDEADLK*
	The call was made inside an event callback.

*reltap_cache_open*() can also fail as *reltap_subscribe*(3) does.

# VERSIONS

ABI 1.1 added *reltap_cache_lookup*(), *reltap_cache_drain*(),
*reltap_cache_descriptor*(), _alignment_ and *RELTAP_CACHE_DRAIN_THREAD*. ABI 1.2
added *RELTAP_CACHE_TRUST_ALL*, a region's _flags_, _refused_ and
_failed_deregistrations_.

# SEE ALSO

*reltap_verbs_register*(3), *reltap_ofi_open*(3), *reltap_uring_open*(3),
*reltap_watch_checked*(3), *reltap_open*(3), *reltap_get_coverage*(3)
