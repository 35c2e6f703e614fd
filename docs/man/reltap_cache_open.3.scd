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
other call on the cache may be running. The _options_ are:

_register_region_
	Registers a region's _address_, _length_ and _access_, and may set its
	_handle_ and _key_. It returns 0 or a negative errno. After *ENOMEM*,
	*ENOSPC*, *ENOBUFS*, *EAGAIN*, *EMFILE* or *EDQUOT* the cache evicts and
	asks again. It may explain a failure with *reltap_set_error*(3).

_deregister_region_
	Ends a registration. The region's memory may be gone.

_data_
	Is passed to both.

_max_regions_, _max_bytes_
	Limits that are met by evicting the least recently used; 0 is none. Held
	regions can exceed them.

_alignment_
	A power of two on whose multiples regions start and end; at least the page
	size, which is the default. The memory around a get's range is registered
	with it, with the same rights, so the device must be able to pin that too.

_flags_
	*RELTAP_CACHE_OFF* makes each get register and each put deregister.
	*RELTAP_CACHE_DRAIN_THREAD* starts a thread, named reltap/cache, that drains
	whenever there is need. It takes a second subscription and a descriptor. The
	child of a fork has no such thread.

The two functions run inside calls on the cache, on many threads at once, never
inside a release and with none of reltap's locks held. They may lock, allocate
and unmap. They must not call the cache, fork, or leave by *longjmp*(3) or an
exception.

*reltap_cache_get*() holds a region of whole pages that covers the range and has
every bit of _access_. The bits mean what the caller likes. The region may be
wider and grant more, but has no right on any page for which no get asked it. It
stays registered and unchanged until *reltap_cache_put*() ends the hold, from any
thread. On aarch64 its _address_ has the tag that the get's had.

*reltap_cache_lookup*() is a get that never registers. Where a get would miss, it
gives *-ENOENT* and counts nothing.

No get returns a region that was registered before one of the range's pages was
released, or before a *fork*(2). A child never deregisters what its parent
registered.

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
	Gets, and the misses whose region could not be kept.

_registrations_, _failures_, _deregistrations_
	Calls of the two functions.

_merges_, _evictions_, _invalidations_
	Regions that were replaced by one with more pages or rights, given up for
	room, and forgotten.

_overflows_
	Times that so many releases were pending that all regions were forgotten.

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

*EDEADLK*
	The call was made inside an event callback.

*reltap_cache_open*() can also fail as *reltap_subscribe*(3) does.

# VERSIONS

ABI 1.1 added *reltap_cache_lookup*(), *reltap_cache_drain*(),
*reltap_cache_descriptor*(), _alignment_ and *RELTAP_CACHE_DRAIN_THREAD*.

# SEE ALSO

*reltap_verbs_register*(3), *reltap_ofi_open*(3), *reltap_uring_open*(3),
*reltap_open*(3), *reltap_get_coverage*(3)
