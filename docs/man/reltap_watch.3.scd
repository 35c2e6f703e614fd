reltap_watch(3)

# NAME

reltap_watch, reltap_unwatch, reltap_sync - choose the ranges whose release is heard

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_watch(reltap_subscription *subscription, const void *address,
                 uint64_t length);
int reltap_unwatch(reltap_subscription *subscription, const void *address,
                   uint64_t length);
int reltap_sync(reltap_session *session);
```

# DESCRIPTION

*reltap_watch*() watches the pages that a range touches, for a subscription made
with *RELTAP_SUBSCRIBE_WATCHED*. Watch first and pin afterwards. Watches may
overlap, are counted, and survive *fork*(2). A release does not end one, but
watch again when other memory is mapped there. The cost does not depend on the
length.

*reltap_unwatch*() ends one watch of the same pages.

*reltap_sync*() returns once every release made before it has been delivered. It
has work to do only where *reltap_get_coverage*(3) gives _late_ ways.

None of them calls *malloc*(3) or takes the loader's lock, so they may be called
under any lock that the callback does not need.

# RETURN VALUE

0 on success, or *RELTAP_WATCH_PARTIAL* where a subscription made with
*RELTAP_SUBSCRIBE_PARTIAL* would otherwise get *-EAGAIN*: the watch is then in
place for the other sources. On failure a negative errno, and *reltap_error*(3)
names the cause.

# ERRORS

*-EINVAL*
	The range is empty or wraps, or the subscription is to everything.

*-EAGAIN*
	The kernel source runs and cannot take the range. Do not cache it.

*-ENOENT*
	No watch has exactly those pages.

*-ENOMEM*
	No memory for another range.

*-EDEADLK*
	Called inside a callback.

# SEE ALSO

*reltap_subscribe*(3), *reltap_cache_open*(3)
