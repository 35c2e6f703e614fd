/* Ranges are registered for write protection and never protected, so no page fault comes to us. */
#include "monitor/sources/kernel.h"

#include "monitor/events/watch.h"
#include "monitor/sources/kernel_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum {
    USER_MODE_ONLY = 1,         /* UFFD_USER_MODE_ONLY, which needs no privilege */
    FEATURE_WP_ASYNC = 1 << 15, /* from Linux 6.7 it lets any kind of mapping register */
    BUDGET = 8192               /* ranges. Each can cost two of a process's 65,530 mappings. */
};

static bool accepting; /* watches. It changes under the watch lock. */
static long owner;     /* the process whose memory the descriptor acts on */
static void *spare;
static unsigned registered;
static bool forked_from_threads;
static bool checks_owner; /* the kernel lets a userfaultfd unregister only its own ranges */
static char problem[128];

bool kernel_is_running(void)
{
    return LOAD(accepting, ACQUIRE) && queue_file() >= 0;
}

const char *kernel_problem(void)
{
    return problem[0] ? problem : NULL;
}

void *kernel_spare_page(void)
{
    return kernel_is_running() ? spare : NULL;
}

void kernel_discard(void *page)
{
    sys2(SYS_munlock, (long)page, (long)page_size()); /* mlockall would make it fail */
    sys3(SYS_madvise, (long)page, (long)page_size(), MADV_DONTNEED);
}

/* A child has the parent's descriptor until our fork handler runs, and after _Fork for good. */
static long control(unsigned long request, void *argument)
{
    if (sys2(SYS_getpid, 0, 0) != LOAD(owner, RELAXED))
        return -ECHILD;
    return sys3(SYS_ioctl, queue_file(), (long)request, (long)argument);
}

static long register_range(uintptr_t start, uintptr_t end)
{
    struct uffdio_register request = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    return start < end ? control(UFFDIO_REGISTER, &request) : -EINVAL;
}

/* Other memory may have been mapped there since. Older kernels would let us unregister it from
 * another userfaultfd, but not register it. */
static void unregister_range(uintptr_t start, uintptr_t end)
{
    if (start < end && (LOAD(checks_owner, RELAXED) || register_range(start, end) != -EBUSY))
        control(UFFDIO_UNREGISTER, &(struct uffdio_range){start, end - start});
}

struct span {
    uintptr_t start, end;
    bool on;
};

static void switch_span(struct span span)
{
    if (span.on)
        register_range(span.start, span.end);
    else
        unregister_range(span.start, span.end);
}

static void switch_part(struct range *watch, void *argument)
{
    struct span part = *(const struct span *)argument;
    uintptr_t start = LOAD(watch->start, RELAXED), end = LOAD(watch->end, RELAXED);
    part.start = start > part.start ? start : part.start;
    part.end = end < part.end ? end : part.end;
    if (LOAD(watch->value, RELAXED))
        switch_span(part);
}

static void switch_watches(struct span span)
{
    /* The writer may be the thread that we interrupted, so waiting for it must have an end. */
    for (unsigned steps = 0; steps < 20; sys_pause(&steps))
        if (watches_visit(span.start, span.end, switch_part, &span))
            return;
    switch_span(span);
}

void kernel_suspend(uintptr_t start, uintptr_t end)
{
    switch_watches((struct span){start, end, false});
}

void kernel_clear(uintptr_t start, uintptr_t end)
{
    unregister_range(start, end);
}

void kernel_resume(uintptr_t start, uintptr_t end)
{
    switch_watches((struct span){start, end, true});
}

bool kernel_watch(struct range *watch)
{
    if (!kernel_is_running())
        return true;
    if ((!watch->value && registered == BUDGET) || register_range(watch->start, watch->end))
        return false;
    registered += !watch->value;
    STORE(watch->value, watch, RELAXED);
    return true;
}

/* Narrows a span to its first stretch that is all watched (`on`, and passed over) or all bare. */
static void find_first_stretch(struct range *other, void *argument)
{
    struct span *span = argument;
    if (other->value && other->start <= span->start && other->end > span->start)
        *span = (struct span){other->end, span->end, true};
    else if (other->value && other->start > span->start && other->start < span->end)
        span->end = other->start;
}

/* What other watches still cover must not be off even for a moment. */
void kernel_unwatch(uintptr_t start, uintptr_t end)
{
    registered--;
    while (start < end) {
        struct span stretch = {start, end, false};
        watches_visit(start, end, find_first_stretch, &stretch);
        if (!stretch.on)
            unregister_range(stretch.start, stretch.end);
        start = stretch.on ? stretch.start : stretch.end;
    }
}

static void register_watch(struct range *watch, void *all)
{
    bool was_registered = watch->value;
    STORE(watch->value, NULL, RELAXED);
    if (!kernel_watch(watch) && was_registered)
        *(bool *)all = false;
}

/* A child that still holds the descriptor would keep the ranges registered, with no reader. */
static void unregister_watch(struct range *watch, void *unused)
{
    if (watch->value)
        unregister_range(watch->start, watch->end);
    STORE(watch->value, NULL, RELAXED);
}

void kernel_sync(void)
{
    if (!queue_is_started())
        return;
    /* The address is free for another thread to map before the event is even queued. But from
     * before that until the event is read, this request fails with EAGAIN. */
    struct uffdio_writeprotect request = {{(uintptr_t)spare, page_size()}, 0};
    long result;
    for (unsigned steps = 0; (result = control(UFFDIO_WRITEPROTECT, &request)) == -EAGAIN;)
        sys_pause(&steps);
    if (result && LOAD(accepting, ACQUIRE))
        dispatch_loss(LOAD(watchers, ACQUIRE));
    if (result != -ECHILD)
        queue_drain();
}

static long open_with(uint64_t features)
{
    long file = sys2(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY, 0);
    if (file == -EINVAL)
        file = sys2(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK, 0);
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    long result = file < 0 ? file : sys3(SYS_ioctl, file, (long)UFFDIO_API, (long)&api);
    if (result && file >= 0)
        sys2(SYS_close, file, 0);
    return result ? result : file;
}

static const char *give_up(const char *what, int error)
{
    snprintf(problem, sizeof problem, "%s: %s", what, strerror(error));
    return problem;
}

static int register_spare(long file)
{
    spare = spare ? spare : sys_map(page_size());
    struct uffdio_register request = {{(uintptr_t)spare, page_size()}, UFFDIO_REGISTER_MODE_WP, 0};
    return (int)-sys3(SYS_ioctl, file, (long)UFFDIO_REGISTER, (long)&request);
}

/* Leaves the spare page as it was, or unregistered. */
static bool refuses_to_steal(void)
{
    long thief = open_with(0);
    struct uffdio_range range = {(uintptr_t)spare, page_size()};
    bool refused = thief >= 0 && sys3(SYS_ioctl, thief, (long)UFFDIO_UNREGISTER, (long)&range);
    if (thief >= 0)
        sys2(SYS_close, thief, 0);
    return refused;
}

static const char *open_queue(void)
{
    const uint64_t events =
        UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
    if (forked_from_threads && thread_sanitizer_is_present())
        return give_up("ThreadSanitizer kills a forked child that starts a thread", ENOTSUP);
    long file = open_with(events | FEATURE_WP_ASYNC);
    if (file == -EINVAL)
        file = open_with(events);
    if (file < 0)
        return give_up("userfaultfd is denied (allow it in the seccomp profile)", (int)-file);
    int error = register_spare(file);
    if (error == EBUSY) { /* a child's copy of an earlier descriptor still holds the page */
        spare = NULL;
        error = register_spare(file);
    }
    STORE(checks_owner, !error && refuses_to_steal(), RELAXED);
    error = error ? error : register_spare(file);
    const char *what = error ? "userfaultfd cannot write-protect (aarch64 needs Linux 6.10)"
                             : "cannot start a thread";
    STORE(owner, sys2(SYS_getpid, 0, 0), RELAXED);
    if (error || (error = queue_start((int)file, spare))) {
        sys2(SYS_close, file, 0);
        return give_up(what, error);
    }
    problem[0] = '\0';
    return NULL;
}

/* Returns false if a watch that was registered no longer is. */
static bool accept_watches(bool accept)
{
    bool all = true;
    watch_lock();
    STORE(accepting, accept, RELEASE);
    registered = 0;
    watches_visit(0, UINTPTR_MAX, accept ? register_watch : unregister_watch, &all);
    watch_unlock();
    return all;
}

const char *kernel_start(void)
{
    if (kernel_is_running() && queue_file_is_ours())
        return NULL;
    bool was_lost = queue_is_started();
    kernel_stop();
    const char *why_not = open_queue();
    if (!why_not)
        accept_watches(true);
    if (was_lost)
        dispatch_gap(watchers);
    return why_not;
}

void kernel_stop(void)
{
    if (!queue_is_started())
        return;
    accept_watches(false);
    if (sys2(SYS_getpid, 0, 0) == owner)
        queue_stop();
    else
        queue_after_fork(); /* one that ran no handlers */
}

/* The child has neither the threads nor the registrations. */
void kernel_after_fork(void)
{
    forked_from_threads = !thread_is_alone();
    if (!queue_is_started())
        return;
    bool drained = queue_after_fork(), running = !open_queue();
    bool all = accept_watches(running);
    if (!running)
        dispatch_loss(watchers);
    else if (!drained || !all)
        dispatch_gap(watchers);
}
