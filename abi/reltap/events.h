/* Events: what a subscriber hears, and what it may do when it does. */
#ifndef RELTAP_EVENTS_H
#define RELTAP_EVENTS_H

#include "backlog.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_subscription reltap_subscription;

/* One bit each, so that a subscriber can ask for several. */
enum reltap_event_type {
    /* These whole pages are about to lose their contents or their mapping. Every release that
     * the coverage includes is heard at least once; an ordinary call with no other interposer
     * about, exactly once. The call may yet fail.
     *
     * Runs on the releasing thread (on one of reltap's, if the source is KERNEL), perhaps inside
     * malloc, a signal handler or a thread that is exiting, and perhaps inside itself. It must not
     * allocate, use dynamic TLS, or wait for a lock that is ever held around malloc or free. */
    RELTAP_EVENT_RELEASE = 1 << 0,
    /* These whole pages were just mapped. Runs as RELEASE does. */
    RELTAP_EVENT_MAP = 1 << 1,
    /* A heap block of `length` bytes was just allocated. A failed call raises nothing, except as
     * RELTAP_FLAG_RESTORED says.
     *
     * Runs on the allocating thread with no allocator lock held. It may lock and allocate; its own
     * allocations raise no ALLOCATE or FREE, but releases that they cause are delivered. */
    RELTAP_EVENT_ALLOCATE = 1 << 2,
    /* A heap block is about to be freed, so this is heard before anyone can be given its address
     * again. `length` is 0. realloc raises FREE before and ALLOCATE after, even if the block stays
     * where it is. Runs as ALLOCATE does. */
    RELTAP_EVENT_FREE = 1 << 3,
    /* An object is loaded and patched, and unless flagged LATE or REPLAYED its constructors have
     * yet to run. Runs with the loader's lock held. It may lock and allocate, and must not call
     * dlopen, dlclose or dlsym. */
    RELTAP_EVENT_LOAD = 1 << 4,
    /* An object is going or has gone: do not touch its memory. Runs as LOAD does. */
    RELTAP_EVENT_UNLOAD = 1 << 5,
    /* fork(), with the cause saying which side. Runs as a pthread_atfork handler does.
     * Subscriptions and watches carry on in the child. Copy-on-write can move private pages away
     * from a registration on either side, and that raises no RELEASE.
     *
     * In the parent, each FORK_PREPARE is paired with one FORK_PARENT. A subscription that ends
     * between the two hears FORK_PARENT early, on the thread that ends it. One that starts between
     * them hears both after the fork, and in the child hears FORK_CHILD alone.
     *
     * _Fork and a bare clone run no handlers, and raise no FORK. Such a child's first reltap_sync
     * or reltap_get_coverage delivers a RELEASE of everything. In the parent, a WATCHED
     * subscription to FORK hears one at once, with the cause FORK_PARENT. */
    RELTAP_EVENT_FORK = 1 << 6,
    /* A way of releasing memory is no longer seen, is now seen late, or is in doubt because another
     * interposer has arrived. Stop trusting what is cached until reltap_get_coverage, called
     * outside the callback, says otherwise. If a release can have been missed, a RELEASE of
     * everything is delivered by the time that returns. It is for those who subscribe to RELEASE,
     * and runs as that does. */
    RELTAP_EVENT_COVERAGE_LOST = 1 << 7,
    /* mprotect has just given these whole pages `protection`. The calls that libc makes for itself
     * are not heard. Runs as RELEASE does. Since ABI 1.2. */
    RELTAP_EVENT_PROTECT = 1 << 8
};

/* More may be added: treat a cause that you do not know like any other. */
enum reltap_cause {
    RELTAP_CAUSE_UNKNOWN = 0,
    RELTAP_CAUSE_MMAP = 1,
    RELTAP_CAUSE_MUNMAP = 2,
    RELTAP_CAUSE_MREMAP = 3,
    RELTAP_CAUSE_MADVISE = 4, /* process_madvise too */
    RELTAP_CAUSE_BRK = 5,     /* sbrk too */
    RELTAP_CAUSE_SHMAT = 6,
    RELTAP_CAUSE_SHMDT = 7,
    RELTAP_CAUSE_REMAP_FILE_PAGES = 8,
    RELTAP_CAUSE_TRUNCATE = 9, /* of a mapped file; O_TRUNC too */
    RELTAP_CAUSE_FALLOCATE = 10,
    RELTAP_CAUSE_LOADER = 11,   /* LOAD and UNLOAD, and an unloaded object's pages */
    RELTAP_CAUSE_REPORTED = 12, /* reltap_report_release */
    RELTAP_CAUSE_GAP = 13,      /* releases may have gone unseen, so everything counts */
    RELTAP_CAUSE_MALLOC = 14,
    RELTAP_CAUSE_CALLOC = 15,
    RELTAP_CAUSE_REALLOC = 16,  /* reallocarray too */
    RELTAP_CAUSE_MEMALIGN = 17, /* posix_memalign, aligned_alloc, valloc and pvalloc too */
    RELTAP_CAUSE_FREE = 18,
    RELTAP_CAUSE_NEW = 19,
    RELTAP_CAUSE_DELETE = 20,
    RELTAP_CAUSE_FORK_PREPARE = 21,
    RELTAP_CAUSE_FORK_PARENT = 22,
    RELTAP_CAUSE_FORK_CHILD = 23,
    RELTAP_CAUSE_MPROTECT = 24 /* Since ABI 1.2 */
};

/* Who saw it. One bit each; an event that no source saw has 0. */
enum reltap_source {
    RELTAP_SOURCE_RELOC = 1 << 0, /* a rewritten relocation */
    RELTAP_SOURCE_SITE = 1 << 1,  /* a redirected system call instruction */
    RELTAP_SOURCE_KERNEL = 1 << 2 /* userfaultfd */
};

enum reltap_event_flag {
    /* RELEASE: some or all of the range may stay, in use. Without it the range is exact. */
    RELTAP_FLAG_CONSERVATIVE = 1 << 0,
    /* RELEASE: the pages may be gone already. LOAD: the object's code may have run unpatched. */
    RELTAP_FLAG_LATE = 1 << 1,
    /* RELEASE and MAP: an allocator's lock may be held. Clear only where none can be. */
    RELTAP_FLAG_IN_ALLOCATOR = 1 << 2,
    /* ALLOCATE: realloc failed, so the block whose FREE was just heard lives on unchanged.
     * `length` is 0. */
    RELTAP_FLAG_RESTORED = 1 << 3,
    /* LOAD: the object was there before the subscription. reltap_subscribe delivers these. */
    RELTAP_FLAG_REPLAYED = 1 << 4,
    /* MAP: the allocator mapped them during a call that allocation events cover, so they are not to
     * be added to its blocks. Set only while someone listens for those events. Since ABI 1.2. */
    RELTAP_FLAG_FOR_HEAP = 1 << 5
};

typedef struct reltap_event {
    uint32_t size;
    uint32_t type;   /* reltap_event_type */
    uint16_t cause;  /* reltap_cause */
    uint16_t source; /* reltap_source */
    uint32_t flags;  /* reltap_event_flag */
    void *address;   /* for LOAD and UNLOAD, the extent that reltap_find_object gives */
    uint64_t length; /* address + length never wraps; "everything" starts at 0 */
    /* Where the call will return to, or NULL. reltap_find_object names its object. */
    const void *caller;
    /* These three and `offset` are since ABI 1.1, and are 0 in any event but MAP, except that
     * PROTECT has `protection`. They are the arguments of mmap, or for brk and shmat those of an
     * anonymous mmap to the same effect. For mremap, which keeps the old mapping's, `descriptor` is
     * -1 and the others are 0. */
    int32_t protection; /* PROT_ bits */
    int32_t map_flags;  /* MAP_ bits */
    int32_t descriptor; /* -1 for anonymous memory */
    uint32_t reserved;
    uint64_t offset; /* in the file, in bytes */
    /* For a RELEASE heard at the slot of a function such as munmap or sbrk, but not syscall: the
     * function that the call goes on to, which is libc's or an interposer's. Else NULL. Since
     * ABI 1.2. */
    const void *onward;
    /* For a RELEASE: the advice of madvise, or the flags of mremap. Else 0. Since ABI 1.2. */
    uint64_t argument;
} reltap_event;

/* The event lives until the callback returns. Callbacks run on many threads at once. None may
 * longjmp out, throw, or reach a cancellation point. errno is restored afterwards. */
typedef void (*reltap_event_fn)(const reltap_event *event, void *data);

enum reltap_subscribe_flag {
    /* Hear only the releases that overlap a watched range (the whole release, not only the
     * overlap). One that races with a watch or unwatch may be heard as well. */
    RELTAP_SUBSCRIBE_WATCHED = 1 << 0,
    /* Keep a watch for which reltap_watch would give -EAGAIN, for what can be heard of it. Not for
     * a cache. */
    RELTAP_SUBSCRIBE_PARTIAL = 1 << 1,
    /* Hear every release that comes before its call again after it, flagged LATE and CONSERVATIVE.
     * It is for a cache that pins pages without watching them first, and so may pin between the
     * event and the call. That report comes before the releasing call returns, and before a call
     * that maps the addresses again returns. So the callback may run inside mmap too, though never
     * inside its own, and must not wait for a lock that is held around one. Since ABI 1.1. */
    RELTAP_SUBSCRIBE_AGAIN = 1 << 2
};

typedef struct reltap_subscribe_options {
    uint32_t size;
    uint32_t events;  /* reltap_event_type bits */
    uint32_t flags;   /* reltap_subscribe_flag */
    int32_t priority; /* lower is called first; equals in the order that they subscribed */
    reltap_event_fn callback;
    void *data;
    /* Runs once when the subscription has ended, by reltap_unsubscribe or with its session, and so
     * may free `data`. None of reltap's locks is held. Not called after a failed reltap_subscribe.
     * May be NULL. Since ABI 1.1. */
    void (*on_end)(void *data);
    /* In place of a callback: adds each release to this backlog, which must outlive the
     * subscription. `events` is then 0 or RELEASE. A loss of coverage adds everything, so ask
     * reltap_get_coverage when a drain gives a range that starts at 0. Since ABI 1.2. */
    reltap_backlog *backlog;
    /* If not 0, hear an ALLOCATE only with a chance of its length in this many bytes, so a block
     * that large always, and hear the FREE of those blocks and of few others. The rest cost only a
     * few instructions in the hook. C++'s `new` may be heard as the malloc that it calls. Since ABI
     * 1.2. */
    uint64_t sample_bytes;
} reltap_subscribe_options;

/* Puts in the hooks that these events need. The callback can run before this returns. A source
 * that is denied is no failure: ask reltap_get_coverage. `subscription` may be NULL. A process can
 * hold at least 64 subscriptions, and then it is -ENOSPC. Like dlsym, this call and
 * reltap_unsubscribe take the loader's lock. */
RELTAP_API int reltap_subscribe(reltap_session *session, const reltap_subscribe_options *options,
                                reltap_subscription **subscription);

/* Returns once no thread is in the callback and none will enter it. */
RELTAP_API int reltap_unsubscribe(reltap_subscription *subscription);

/* What reltap_watch returns for a watch that only RELTAP_SUBSCRIBE_PARTIAL has kept. */
enum { RELTAP_WATCH_PARTIAL = 1 };

/* Watches the pages that the range touches, for a RELTAP_SUBSCRIBE_WATCHED subscription. Watches
 * may overlap and are counted. A release does not end one, but watch again when other memory is
 * mapped there. Watch first and pin afterwards, each time that you pin.
 *
 * A release that is heard once this call has begun may take the pages after they are pinned, so it
 * must end the entry that is being made. For one that was under way before then, this waits a few
 * milliseconds. If it is still under way, or if the KERNEL source runs and cannot take the range,
 * this fails with -EAGAIN: do not cache it. A subscription with RELTAP_SUBSCRIBE_AGAIN is not
 * refused for a release, since it will hear that late.
 *
 * Neither this call nor reltap_unwatch uses malloc or the loader's lock, so they may be made under
 * any lock of yours. The exception is a forked child's first reltap_watch or reltap_sync where the
 * KERNEL source runs: it starts that source's threads, and pthread_create allocates. To be safe,
 * call reltap_sync in the child first, with no lock held. */
RELTAP_API int reltap_watch(reltap_subscription *subscription, const void *address,
                            uint64_t length);

/* Ends one watch of the same pages; -ENOENT if there is none. */
RELTAP_API int reltap_unwatch(reltap_subscription *subscription, const void *address,
                              uint64_t length);

typedef struct reltap_check reltap_check;

/* reltap_watch for a cache. Another process can cut pages out of a file or of shared memory, and
 * nothing hears that, so this also asks what the range is. Call it before pinning. Since ABI 1.2.
 *
 * For private anonymous memory, a loaded object's data and a private heap on huge pages, *check
 * becomes NULL. For shared memory it becomes a check, which each hit must pass; with `check` NULL,
 * shared memory is refused. A range that is refused is not watched, and must not be cached: a
 * device's mapping gives -ENODEV, and any other -ENOTSUP. */
RELTAP_API int reltap_watch_checked(reltap_subscription *subscription, const void *address,
                                    uint64_t length, reltap_check **check);

/* 0 if no shared page of the range has been cut since the check was made, or `check` is NULL.
 * -ESTALE if one may have been, and in the child of a fork. It takes no lock, and some nanoseconds
 * for each page. Callback-safe. Since ABI 1.2. */
RELTAP_API int reltap_check_pages(const reltap_check *check, const void *address, uint64_t length);

/* Ends a check, but not its watch. Checks also end with their subscription. Like reltap_watch, it
 * may be called under any lock of yours. Since ABI 1.2. */
RELTAP_API int reltap_check_close(reltap_check *check);

/* Returns once every release made before the call has been delivered. It has work to do only
 * where coverage has `late` ways. It then waits for callbacks on another thread, so hold no lock
 * that they need. It uses neither malloc nor the loader's lock, except as reltap_watch says. */
RELTAP_API int reltap_sync(reltap_session *session);

/* Announces a release that no source can see, such as a device allocator's, to all subscribers.
 * `flags` are reltap_event_flag bits. Callback-safe. */
RELTAP_API int reltap_report_release(reltap_session *session, const void *address, uint64_t length,
                                     uint32_t flags);

typedef struct reltap_object {
    uint32_t size;
    uint32_t link_namespace; /* 0 unless loaded by dlmopen */
    const char *path;        /* valid for the life of the process; equal paths are one pointer */
    void *address;           /* the extent of its segments */
    uint64_t length;
    uint64_t bias; /* run-time address less the address in the file */
} reltap_object;

/* Finds the loaded object that holds an address, or gives -ENOENT. Objects are known while any
 * subscription or hook exists. It takes no lock and allocates nothing. Callback-safe, and inside
 * an UNLOAD callback it still finds that object. */
RELTAP_API int reltap_find_object(const void *address, reltap_object *object);

/* Lower-case names, such as "release" and "munmap", or "unknown". Callback-safe. */
RELTAP_API const char *reltap_event_name(uint32_t type);
RELTAP_API const char *reltap_cause_name(uint32_t cause);

#ifdef __cplusplus
}
#endif
#endif
