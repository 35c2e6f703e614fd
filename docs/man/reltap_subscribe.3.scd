reltap_subscribe(3)

# NAME

reltap_subscribe, reltap_unsubscribe, reltap_report_release, reltap_find_object, reltap_event_name, reltap_cause_name - hear of memory, allocations, objects and forks

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_subscribe(reltap_session *session,
                     const reltap_subscribe_options *options,
                     reltap_subscription **subscription);
int reltap_unsubscribe(reltap_subscription *subscription);
int reltap_report_release(reltap_session *session, const void *address,
                          uint64_t length, uint32_t flags);
int reltap_find_object(const void *address, reltap_object *object);
const char *reltap_event_name(uint32_t type);
const char *reltap_cause_name(uint32_t cause);
```

# DESCRIPTION

*reltap_subscribe*() puts in the hooks that _options->events_ need, and calls
_options->callback_ for each such event, perhaps before it returns. Lower
priorities are called first. With *RELTAP_SUBSCRIBE_WATCHED*, only releases that
overlap a range given to *reltap_watch*(3) are heard. A source that is denied is
no failure: ask *reltap_get_coverage*(3).

A release is heard at least once, before it happens unless flagged late. Its
callback may run inside *malloc*(3), a signal handler or an exiting thread, so it
must not allocate, use dynamic TLS or wait for a lock. <reltap/events.h> says
what the callback of each other event may do. None may longjmp out, throw or
reach a cancellation point. If a signal handler that interrupts one jumps out,
reltap ends the call in good order, but the callback's own work is left half done.

With _options->backlog_ (ABI 1.2) there is no callback: each release is added to
that backlog, as *reltap_backlog_open*(3) describes. A loss of coverage adds
everything, so ask for the coverage when a drain gives a range that starts at 0.

With _options->sample_bytes_ (ABI 1.2), the allocator's hook decides what is
heard: an ALLOCATE with a chance of its length in that many bytes, and the FREE of
those blocks and of few others. A block so stands for its length or for
_sample_bytes_, whichever is more. C++'s new may be heard as the malloc that it
calls.

*reltap_unsubscribe*() returns once no thread is in the callback. Then, or when
the session ends the subscription, _options->on_end_ (ABI 1.1) is called with
_options->data_, which it may free.

Both take the loader's lock. The rest may be called from a callback.

*reltap_report_release*() announces to all subscribers a release that no source
can see, such as a device allocator's.

*reltap_find_object*() describes the loaded object that holds an address, such as
an event's _caller_. Objects are known while any subscription or hook exists.

*reltap_event_name*() and *reltap_cause_name*() give lower-case names.

## Hearing a release again

A release's event comes before its system call, so another thread can pin the
old pages between the two. *reltap_watch*(3) refuses such a range. A cache that
cannot watch first subscribes with *RELTAP_SUBSCRIBE_AGAIN* (ABI 1.1), and hears
each release again before the releasing call returns, flagged *RELTAP_FLAG_LATE*
and *RELTAP_FLAG_CONSERVATIVE*. What is heard only afterwards, or through
*reltap_report_release*(), is not repeated.

If another thread maps the addresses first, it reports its part too before its
own call returns, with *RELTAP_CAUSE_UNKNOWN*. So this callback must not wait for
a lock that is held around *mmap*(2). A mapping that the callback itself makes
brings it no such report.

## RELEASE events

One is flagged *RELTAP_FLAG_CONSERVATIVE* if the call is an *mremap*(2) that may not move
the range or a free that may keep it, or if reltap may have missed something and
reports all memory. *reltap_get_coverage*(3) has further cases.

Since ABI 1.2, _argument_ is the advice of *madvise*(2) or the flags of
*mremap*(2), and else 0. For a release that is heard at the slot of a function
such as *munmap*(2), _onward_ is the function that the call goes on to, libc's or
an interposer's. Else it is NULL.

## MAP and PROTECT events

Since ABI 1.1 a *RELTAP_EVENT_MAP* says how the pages were mapped. Since ABI 1.2
a *RELTAP_EVENT_PROTECT* has the _protection_ that *mprotect*(2) has just given
them, unless libc made that call for itself. Otherwise these fields are 0.

[[ *Cause*
:[ _protection_
:[ _map_flags_
:[ _descriptor_
:[ _offset_
|  mmap
:  as given
:  as given
:  as given, or -1 if anonymous
:  as given
|  brk
:  read and write
:  private, anonymous
:  -1
:  0
|  shmat
:  as its flags say
:  shared, anonymous
:  -1
:  0
|  mremap
:  0
:  0
:  -1
:  0

While someone listens for ALLOCATE or FREE, a MAP has *RELTAP_FLAG_FOR_HEAP* (ABI
1.2) if the allocator made it during a call that those events cover.

## ALLOCATE and FREE events

They come once for each call of the C allocator, of new and delete, and of jemalloc's,
tcmalloc's and mimalloc's own functions. What reltap allocates for itself raises none.
Nor do these:

- A program's calls of an allocator that is linked into it, which pass no
  relocation. *reltap_get_coverage*(3) says so in its _reason_.
- new and delete in a program that replaces new. The malloc and free beneath them
  are heard.
- The loader's allocations, in most programs.
- The blocks that mi_heap_destroy or jemalloc's arena.N.reset free all at once.
- The calls of a new thread while no memory can be mapped for its record.

## FORK events

The *fork*(2) of any libc in the process raises these.
In the parent, each *RELTAP_CAUSE_FORK_PREPARE* is paired with one
*RELTAP_CAUSE_FORK_PARENT*, so a callback can take a lock in the first and free
it in the second. The child hears *RELTAP_CAUSE_FORK_CHILD* for the second. A
fork does not wait for other threads to subscribe or unsubscribe, so:

- A subscription that ends between the two hears the parent's half early, on the
  thread that ends it.
- One that starts between them hears both halves after the fork. In the child it
  hears the child's half alone, so reset a lock there rather than unlock it.

If another thread was changing subscriptions or hooks, or loading a library, at
the fork, the child gets *COVERAGE_LOST* and a release of all memory. Its next
call that changes something, or asks for the coverage, puts the hooks right.
glibc aborts at any *dlopen*(3) in a child that was forked inside another
thread's, so there the process's first subscription or hook gives *-ENOENT*.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-EINVAL*
	Neither a callback nor a backlog, or both; no events; or an unknown event or
	flag. A backlog takes only releases.

*-ENOSPC*
	The process has 64 subscriptions.

*-ENOENT*
	No object holds the address, or libreltap-shim.so.1 can be loaded neither from
	a file nor from memory.

*-EDEADLK*
	Subscribing or unsubscribing inside a callback.

# EXAMPLES

```
#include <reltap/reltap.h>
#include <stdio.h>

static void on_load(const reltap_event *event, void *data)
{
    reltap_object object = {.size = sizeof object};
    if (reltap_find_object(event->address, &object) == 0)
        puts(object.path);
}

int main(void)
{
    reltap_session *session;
    reltap_subscribe_options options = {.size = sizeof options,
        .events = RELTAP_EVENT_LOAD, .callback = on_load};
    if (reltap_open(NULL, &session) < 0 ||
        reltap_subscribe(session, &options, NULL) < 0)
        return 1;
    return reltap_close(session);
}
```

# SEE ALSO

*reltap_open*(3), *reltap_watch*(3), *reltap_get_coverage*(3)
