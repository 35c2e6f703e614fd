/* A thread that releases registered memory sleeps until its event is read. So the thread that
 * reads does nothing else, and a second one makes the callbacks: one of those may release
 * registered memory itself, or want a lock that the sleeper holds.
 *
 * Ranges are registered for write protection and never protected, so no page fault comes here. */
#include "monitor/sources/kernel.h"

#include "monitor/events/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    USER_MODE_ONLY = 1,         /* UFFD_USER_MODE_ONLY, which needs no privilege */
    FEATURE_WP_ASYNC = 1 << 15, /* from Linux 6.7 it lets any kind of mapping register */
    BUDGET = 8192,              /* ranges. Each can cost two of a process's 65,530 mappings. */
    QUEUE_LENGTH = 1024
};

static int descriptor = -1; /* -1 unless running */
static ino_t identity;      /* the program may close the descriptor and open something else */
static void *spare;
static unsigned registered;
static char problem[128];
static pthread_t reader, courier;
static bool has_threads, in_child;

/* The reader alone advances `queued` and the courier alone `delivered`, each with release order
 * after it is done with the entry. `reads` is odd from before a read until what it got is queued.
 * The last free entry takes a gap, which stands for all that is dropped until there is room. */
static struct {
    reltap_event events[QUEUE_LENGTH];
    uint32_t queued, delivered, reads;
    bool stopping;
} queue;

bool kernel_is_running(void)
{
    return LOAD(descriptor, ACQUIRE) >= 0;
}

const char *kernel_problem(void)
{
    return problem[0] ? problem : NULL;
}

void *kernel_spare_page(void)
{
    return kernel_is_running() ? spare : NULL;
}

static long control(unsigned long request, void *argument)
{
    return sys3(SYS_ioctl, LOAD(descriptor, RELAXED), (long)request, (long)argument);
}

static bool register_range(uintptr_t start, uintptr_t end)
{
    struct uffdio_register request = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    return start < end && !control(UFFDIO_REGISTER, &request);
}

static void unregister_range(uintptr_t start, uintptr_t end)
{
    if (start < end)
        control(UFFDIO_UNREGISTER, &(struct uffdio_range){start, end - start});
}

static ino_t identity_of(long file)
{
    struct stat status = {0};
    sys2(SYS_fstat, file, (long)&status);
    return status.st_ino;
}

/* ---- The registered ranges ---- */

struct span {
    uintptr_t start, end;
    bool on;
};

static void switch_part(struct range *watch, void *argument)
{
    const struct span *span = argument;
    uintptr_t start = LOAD(watch->start, RELAXED), end = LOAD(watch->end, RELAXED);
    start = start > span->start ? start : span->start;
    end = end < span->end ? end : span->end;
    if (!LOAD(watch->value, RELAXED))
        return; /* it may be another userfaultfd's */
    if (span->on)
        register_range(start, end);
    else
        unregister_range(start, end);
}

void kernel_suspend(uintptr_t start, uintptr_t end)
{
    watches_visit(start, end, switch_part, &(struct span){start, end, false});
}

void kernel_resume(uintptr_t start, uintptr_t end)
{
    /* The writer may be the thread that we interrupted, so waiting for it must have an end. */
    for (unsigned steps = 0; steps < 20; sys_pause(&steps))
        if (watches_visit(start, end, switch_part, &(struct span){start, end, true}))
            return;
    register_range(start, end);
}

bool kernel_watch(struct range *watch)
{
    if (!kernel_is_running())
        return true;
    if ((!watch->value && registered == BUDGET) || !register_range(watch->start, watch->end))
        return false;
    registered += !watch->value;
    STORE(watch->value, watch, RELAXED);
    return true;
}

static void unregister_before(struct range *other, void *argument)
{
    struct span *rest = argument;
    if (other->value && other->start <= rest->start && other->end > rest->start)
        rest->start = other->end, rest->on = true;
    else if (other->value && other->start > rest->start && other->start < rest->end)
        rest->end = other->start;
}

/* What other watches still cover must not be off even for a moment. */
void kernel_unwatch(uintptr_t start, uintptr_t end)
{
    registered--;
    while (start < end) {
        struct span bare = {start, end, false};
        watches_visit(start, end, unregister_before, &bare);
        if (!bare.on)
            unregister_range(bare.start, bare.end);
        start = bare.on ? bare.start : bare.end;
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

/* ---- The two threads ---- */

static void enqueue(reltap_event event)
{
    unsigned steps = 0;
    uint32_t used;
    while ((used = queue.queued - LOAD(queue.delivered, SEQ_CST)) == QUEUE_LENGTH) {
        if (event.type != RELTAP_EVENT_COVERAGE_LOST && event.type)
            return;
        sys_pause(&steps);
    }
    if (used == QUEUE_LENGTH - 1 && event.type == RELTAP_EVENT_RELEASE)
        event.cause = RELTAP_CAUSE_GAP;
    queue.events[queue.queued % QUEUE_LENGTH] = event;
    STORE(queue.queued, queue.queued + 1, RELEASE);
    sys_wake(&queue.queued);
}

static void enqueue_message(const struct uffd_msg *message)
{
    reltap_event event = {.type = RELTAP_EVENT_RELEASE,
                          .source = RELTAP_SOURCE_KERNEL,
                          .flags = RELTAP_FLAG_LATE,
                          .cause = message->event == UFFD_EVENT_UNMAP ? RELTAP_CAUSE_MUNMAP
                                                                      : RELTAP_CAUSE_MADVISE,
                          .address = (void *)message->arg.remove.start,
                          .length = message->arg.remove.end - message->arg.remove.start};
    if (message->event == UFFD_EVENT_REMAP) {
        event.cause = RELTAP_CAUSE_MREMAP;
        event.address = (void *)message->arg.remap.from;
        event.length = message->arg.remap.len;
    }
    if (event.length && message->event != UFFD_EVENT_PAGEFAULT)
        enqueue(event);
}

static void *read_events(void *argument)
{
    struct pollfd wanted = {.fd = (int)(long)argument, .events = POLLIN};
    for (bool last = false; !last;) {
        /* If the descriptor is closed and its number reused, only the time limit ends the wait. */
        sys6(SYS_ppoll, (long)&wanted, 1, (long)&(struct timespec){.tv_sec = 1}, 0, 0, 0);
        if (identity_of(wanted.fd) != identity) {
            STORE(descriptor, -1, RELEASE);
            enqueue((reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST});
            break;
        }
        struct uffd_msg messages[16] = {0};
        ADD(queue.reads, 1, SEQ_CST);
        long bytes = sys3(SYS_read, wanted.fd, (long)messages, sizeof messages);
        for (long i = 0; i < bytes / (long)sizeof *messages; i++) {
            last |=
                messages[i].arg.remove.start == (uintptr_t)spare && LOAD(queue.stopping, ACQUIRE);
            enqueue_message(&messages[i]);
        }
        ADD(queue.reads, 1, RELEASE);
    }
    enqueue((reltap_event){0});
    return NULL;
}

static void *deliver_events(void *unused)
{
    for (uint32_t type = 1; type;) {
        while (LOAD(queue.queued, ACQUIRE) == queue.delivered)
            sys_wait(&queue.queued, queue.delivered);
        reltap_event event = queue.events[queue.delivered % QUEUE_LENGTH];
        uint64_t audience = LOAD(watchers, ACQUIRE);
        type = event.type;
        if (type == RELTAP_EVENT_COVERAGE_LOST)
            dispatch_loss(audience);
        else if (event.cause == RELTAP_CAUSE_GAP)
            dispatch_gap(audience);
        else if (type && (event.address != spare || LOAD(dispatch_filter, ACQUIRE)))
            dispatch_among(&event, audience);
        STORE(queue.delivered, queue.delivered + 1, SEQ_CST);
    }
    return NULL;
}

void kernel_sync(void)
{
    if (!LOAD(has_threads, ACQUIRE))
        return;
    /* The address is free for another thread to map before the event is even queued. But from
     * before that until the event is read, this request fails with EAGAIN. */
    struct uffdio_writeprotect request = {{(uintptr_t)spare, page_size()}, 0};
    unsigned steps = 0;
    long result;
    while ((result = control(UFFDIO_WRITEPROTECT, &request)) == -EAGAIN)
        sys_pause(&steps);
    if (result && LOAD(has_threads, ACQUIRE) && !LOAD(queue.stopping, ACQUIRE))
        dispatch_loss(LOAD(watchers, ACQUIRE));
    uint32_t reads = LOAD(queue.reads, SEQ_CST);
    while (reads & 1 && LOAD(queue.reads, ACQUIRE) == reads)
        sys_pause(&steps);
    uint32_t queued = LOAD(queue.queued, ACQUIRE);
    while ((int32_t)(queued - LOAD(queue.delivered, ACQUIRE)) > 0)
        sys_pause(&steps);
}

/* ---- Starting and stopping ---- */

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

/* The program's signals must not land on our threads. */
static int start_threads(long file)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    STORE(queue.stopping, false, RELAXED);
    int error = pthread_create(&courier, NULL, deliver_events, NULL);
    if (!error && (error = pthread_create(&reader, NULL, read_events, (void *)file))) {
        enqueue((reltap_event){0});
        pthread_join(courier, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        pthread_setname_np(reader, "reltap-read");
        pthread_setname_np(courier, "reltap-deliver");
    }
    return error;
}

static const char *give_up(const char *what, int error)
{
    snprintf(problem, sizeof problem, "%s: %s", what, strerror(error));
    return problem;
}

/* Clears *all if a watch that was registered no longer is. */
static const char *start(bool *all)
{
    const uint64_t events =
        UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
    if (in_child && thread_sanitizer_is_present())
        return give_up("ThreadSanitizer kills a forked child that starts a thread", ENOTSUP);
    long file = open_with(events | FEATURE_WP_ASYNC);
    if (file == -EINVAL)
        file = open_with(events);
    if (file < 0)
        return give_up("userfaultfd is denied (allow it in the seccomp profile)", (int)-file);
    spare = spare ? spare : sys_map(page_size());
    struct uffdio_register request = {{(uintptr_t)spare, page_size()}, UFFDIO_REGISTER_MODE_WP, 0};
    int error = (int)-sys3(SYS_ioctl, file, (long)UFFDIO_REGISTER, (long)&request);
    const char *what = error ? "userfaultfd has no write protection" : "cannot start a thread";
    identity = identity_of(file);
    if (error || (error = start_threads(file))) {
        sys2(SYS_close, file, 0);
        return give_up(what, error);
    }
    problem[0] = '\0';
    watch_lock();
    STORE(descriptor, (int)file, RELEASE);
    STORE(has_threads, true, RELEASE);
    registered = 0;
    watches_visit(0, UINTPTR_MAX, register_watch, all);
    watch_unlock();
    return NULL;
}

const char *kernel_start(void)
{
    if (kernel_is_running() && identity_of(descriptor) == identity)
        return NULL;
    bool was_lost = has_threads;
    kernel_stop();
    const char *why_not = start(&(bool){true});
    if (was_lost)
        dispatch_gap(watchers);
    return why_not;
}

void kernel_stop(void)
{
    if (!has_threads)
        return;
    int file = LOAD(descriptor, ACQUIRE);
    bool ours = file >= 0 && identity_of(file) == identity;
    watch_lock();
    STORE(queue.stopping, true, RELEASE);
    watches_visit(0, UINTPTR_MAX, unregister_watch, NULL);
    STORE(descriptor, -1, RELEASE);
    watch_unlock();
    if (ours) /* this event is the reader's last */
        sys3(SYS_madvise, (long)spare, (long)page_size(), MADV_DONTNEED);
    pthread_join(reader, NULL);
    pthread_join(courier, NULL);
    if (ours) {
        sys3(SYS_ioctl, file, (long)UFFDIO_UNREGISTER,
             (long)&(struct uffdio_range){(uintptr_t)spare, page_size()});
        sys2(SYS_close, file, 0);
    }
    STORE(has_threads, false, RELEASE);
}

/* The child has neither the threads nor the registrations, and the descriptor is the parent's. */
void kernel_after_fork(void)
{
    in_child = !thread_is_alone();
    if (!has_threads)
        return;
    if (descriptor >= 0 && identity_of(descriptor) == identity)
        sys2(SYS_close, descriptor, 0);
    descriptor = -1;
    has_threads = false;
    bool all = queue.delivered == queue.queued && !(queue.reads & 1);
    queue.delivered = queue.queued = queue.reads = 0;
    if (start(&all)) {
        watches_visit(0, UINTPTR_MAX, unregister_watch, NULL);
        dispatch_loss(watchers);
    } else if (!all) {
        dispatch_gap(watchers);
    }
}
