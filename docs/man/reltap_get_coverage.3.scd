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

*reltap_get_statistics*() gives the process's counts of subscriptions, objects,
rewritten slots and sites, watches, deliveries and gaps. It may be called from a
callback.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.
Short coverage is no failure.

# ENVIRONMENT

*RELTAP_CACHE_ON_RELOC*
	If 1, _cacheable_ does not need the releases inside libc.

# SEE ALSO

*reltap_subscribe*(3), *patch-audit*(1)
