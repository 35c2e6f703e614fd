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
watch again when other memory is mapped there.

*reltap_unwatch*() ends one watch of the same pages.

*reltap_sync*() returns once every release made before it has been delivered. It
has work to do only where *reltap_get_coverage*(3) gives _late_ ways, and once after
the first memory call of a thread that is not glibc's and whose start went unseen.
That call is reported as a gap by the next *reltap_sync*() or get from reltap's cache.

None of them calls *malloc*(3) or takes the loader's lock, so they may be called
under any lock that the callback does not need.

## A release that races with a watch

A release's event comes before its system call, and pages that are pinned
between the two are lost all the same. Two rules keep a cache from going stale.

- A release that is heard once *reltap_watch*() has been called must end the
  entry that is being made, even if nothing is pinned yet.
- For a release that is under way already, or a cut of a file that is mapped
  there, *reltap_watch*() waits a few milliseconds and then gives *-EAGAIN*.
  Do not cache that pin. Watch before each pin, even of pages that are watched
  already.

A subscription with *RELTAP_SUBSCRIBE_AGAIN* is not refused, and hears that
release late: see *reltap_subscribe*(3).

Where the kernel source runs, it must be able to take the range. It cannot take
unmapped addresses, a mapping that another userfaultfd holds, a shared mapping that
can never be written, or before Linux 6.7 a mapping of an ordinary file. It refuses a
range that only it has seen discarded by *madvise*(2) until that is unmapped, System V
segments where some code's calls are not redirected, and mappings past 8,192.

## In a forked child

A child starts with none of the kernel source's two threads. Where that source
runs, the child's first *reltap_watch*(), *reltap_sync*(),
*reltap_subscribe*(3) or *reltap_get_coverage*(3) starts them. That one call
allocates, as *pthread_create*(3) does. Watchers then hear a release of
everything, with *RELTAP_CAUSE_GAP*, for what may have been missed since the
fork. A child that watches under a lock should first call *reltap_sync*() with
none held.

*\_Fork*() and a bare *clone*(2) run no fork handler, and raise no FORK. Such a
child's first *reltap_sync*() or *reltap_get_coverage*(3) reports a gap. A cache
of your own must make one of those calls there before it trusts a hit. In the
parent, a subscription that watches and hears FORK gets a release of everything,
with *RELTAP_CAUSE_FORK_PARENT*, if the call was made by name or by *syscall*(2).

# RETURN VALUE

0 on success, or *RELTAP_WATCH_PARTIAL* where a subscription made with
*RELTAP_SUBSCRIBE_PARTIAL* would otherwise get *-EAGAIN*: the watch is then in
place for what can be heard. On failure a negative errno, and *reltap_error*(3)
names the cause.

# ERRORS

*-EINVAL*
	The range is empty or wraps, or the subscription is to everything.

*-EAGAIN*
	The range is being released, or the kernel source runs and cannot take it. Do
	not cache it.

*-ENOENT*
	No watch has exactly those pages.

*-ENOMEM*
	No memory for another range.

*-EDEADLK*
	Called inside a callback.

# EXAMPLES

This prints "1 of 2 releases heard".

```
#include <reltap/reltap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int heard;

static void on_release(const reltap_event *event, void *data)
{
    heard++;
}

int main(void)
{
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    reltap_session *session;
    reltap_subscription *subscription;
    reltap_subscribe_options options = {.size = sizeof options,
        .events = RELTAP_EVENT_RELEASE,
        .flags = RELTAP_SUBSCRIBE_WATCHED, .callback = on_release};
    if (reltap_open(NULL, &session) < 0 ||
        reltap_subscribe(session, &options, &subscription) < 0 ||
        reltap_watch(subscription, pages, page) < 0)
        return 1;
    munmap(pages, page);
    munmap(pages + page, page);
    reltap_sync(session);
    printf("%d of 2 releases heard\\n", heard);
    return reltap_close(session);
}
```

# SEE ALSO

*reltap_watch_checked*(3), *reltap_subscribe*(3), *reltap_cache_open*(3)
