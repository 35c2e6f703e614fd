#include "monitor/sources/kernel_queue.h"

#include "base/helper_thread.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/kernel_ranges.h"
#include "monitor/sources/selftest.h"
#include "monitor/sources/userfault.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <poll.h>

enum { QUEUE_LENGTH = 1024, MOST_SUSPENDED = 512 };

static struct helper {
    pthread_t thread;
    long id;
} reader, delivery_thread;
static bool started;

/* Stopping sends the reader one last event, and sleeps until it is read. If that cannot be sent,
 * the reader finds STOPPED when its wait times out. */
static enum { RUNNING, STOPPING, STOPPED } state;

/* The reader alone advances `queued` and the delivery thread alone `delivered`, each with release
 * order after it is done with the entry. `reads` is odd from before a read until what it got is
 * queued. The last free entry takes a gap, which stands for all that is dropped until there is
 * room. An entry with no type ends the delivery thread. The counts run on when the threads stop and
 * start again, since a sync may still be waiting for one. */
static struct {
    reltap_event events[QUEUE_LENGTH];
    uint32_t queued, delivered, reads;
    uint32_t pauses_asked, pauses_begun; /* the reader copies the first, while `reads` is odd */
    struct span dropped_advice; /* around each madvise that a gap stands for; it only grows */
} queue;

static struct span span_of(const reltap_event *event)
{
    return (struct span){(uintptr_t)event->address, (uintptr_t)event->address + event->length};
}

bool queue_is_started(void)
{
    return LOAD(started, ACQUIRE);
}

static void enqueue(reltap_event event)
{
    unsigned steps = 0;
    uint32_t used = queue.queued - LOAD(queue.delivered, SEQ_CST);
    if (used >= QUEUE_LENGTH - 1 && event.type == RELTAP_EVENT_RELEASE) {
        struct span lost = queue.dropped_advice;
        if (event.cause == RELTAP_CAUSE_MADVISE && event.address != userfault_spare_page())
            lost = span_union(lost, span_of(&event));
        STORE(queue.dropped_advice.start, lost.start, SEQ_CST);
        STORE(queue.dropped_advice.end, lost.end, SEQ_CST);
        event.cause = RELTAP_CAUSE_GAP;
    }
    while (queue.queued - LOAD(queue.delivered, SEQ_CST) == QUEUE_LENGTH) {
        if (event.type == RELTAP_EVENT_RELEASE)
            return;
        sys_pause(&steps);
    }
    queue.events[queue.queued % QUEUE_LENGTH] = event;
    STORE(queue.queued, queue.queued + 1, RELEASE);
    sys_wake(&queue.queued);
}

static reltap_event event_of(const struct uffd_msg *message)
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
    return event;
}

/* The ranges that the kernel has been taken off, so that releases of them pause. */
struct suspended_ranges {
    size_t count, events;
    reltap_event ranges[MOST_SUSPENDED];
};

/* Returns false after the event that stopping sends. `suspended` may be NULL. */
static bool read_some(int file, struct suspended_ranges *suspended)
{
    struct uffd_msg messages[16] = {0};
    bool more = true;
    long bytes = sys3(SYS_read, file, (long)messages, sizeof messages);
    for (long i = 0; i < bytes / (long)sizeof *messages; i++) {
        reltap_event event = event_of(&messages[i]);
        bool is_spare = event.address == userfault_spare_page();
        more &= !is_spare || LOAD(state, ACQUIRE) == RUNNING;
        if (!event.length || messages[i].event == UFFD_EVENT_PAGEFAULT)
            continue;
        enqueue(event);
        if (suspended && suspended->events++ < MOST_SUSPENDED &&
            event.cause == RELTAP_CAUSE_MADVISE && !is_spare) {
            kernel_suspend(span_of(&event), false);
            suspended->ranges[suspended->count++] = event;
        }
    }
    return more;
}

/* The kernel says only whether any release is under way, and threads that discard the same pages
 * over and over never leave a pause. So each range that is discarded is suspended until there is
 * one, and then reported once more for whatever happened to it meanwhile. */
static bool read_until_pause(int file)
{
    static struct suspended_ranges suspended;
    bool more = true, paused = false;
    suspended.count = suspended.events = 0;
    for (unsigned steps = 0; more && suspended.events < MOST_SUSPENDED; sys_pause(&steps)) {
        if ((paused = userfault_probe() != -EAGAIN))
            break;
        more = read_some(file, &suspended);
    }
    for (reltap_event *event = suspended.ranges; event < suspended.ranges + suspended.count;
         event++) {
        kernel_resume(span_of(event));
        event->flags |= RELTAP_FLAG_CONSERVATIVE;
        enqueue(*event);
    }
    if (!paused)
        enqueue((reltap_event){.type = RELTAP_EVENT_RELEASE, .cause = RELTAP_CAUSE_GAP});
    return more;
}

static void *read_events(void *unused)
{
    reader.id = sys2(SYS_gettid, 0, 0);
    struct pollfd wanted = {.fd = userfault_file(), .events = POLLIN};
    for (bool more = true; more && LOAD(state, ACQUIRE) != STOPPED;) {
        /* If the descriptor is closed and its number reused, only the time limit ends the wait. */
        long ready = sys6(SYS_ppoll, (long)&wanted, 1, (long)&(struct timespec){1, 0}, 0, 0, 0);
        if (!userfault_is_ours() || (!ready && program_has_ended())) {
            userfault_close();
            enqueue((reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST});
            break;
        }
        ADD(queue.reads, 1, SEQ_CST);
        uint32_t asked = LOAD(queue.pauses_asked, SEQ_CST);
        bool pause = __atomic_exchange_n(&queue.pauses_begun, asked, __ATOMIC_SEQ_CST) != asked;
        more = pause ? read_until_pause(wanted.fd) : read_some(wanted.fd, NULL);
        ADD(queue.reads, 1, RELEASE);
    }
    userfault_close(); /* or a thread that ends could wait for ever to discard its stack */
    enqueue((reltap_event){0});
    return NULL;
}

static void note_event(const reltap_event *event)
{
    if (event->cause == RELTAP_CAUSE_GAP) {
        uintptr_t end = LOAD(queue.dropped_advice.end, SEQ_CST);
        kernel_heard_madvise((struct span){LOAD(queue.dropped_advice.start, SEQ_CST), end});
    } else if (event->cause == RELTAP_CAUSE_MUNMAP) {
        kernel_heard_unmap(span_of(event));
    } else if (event->cause == RELTAP_CAUSE_MADVISE && event->address != userfault_spare_page()) {
        kernel_heard_madvise(span_of(event));
    }
}

static void *deliver_events(void *unused)
{
    delivery_thread.id = sys2(SYS_gettid, 0, 0);
    for (uint32_t type = 1; type;) {
        while (LOAD(queue.queued, ACQUIRE) == queue.delivered)
            sys_wait(&queue.queued, queue.delivered);
        reltap_event event = queue.events[queue.delivered % QUEUE_LENGTH];
        uint64_t audience = LOAD(watchers, ACQUIRE);
        type = event.type;
        note_event(&event);
        if (type == RELTAP_EVENT_COVERAGE_LOST)
            dispatch_loss(audience);
        else if (event.cause == RELTAP_CAUSE_GAP)
            dispatch_gap(audience);
        else if (type)
            dispatch_among(&event, audience);
        STORE(queue.delivered, queue.delivered + 1, SEQ_CST);
    }
    return NULL;
}

/* An address is free for another thread to map before its event is even queued. */
long queue_sync(void)
{
    enum { PATIENCE = 8 };
    uint32_t pause = 0;
    unsigned steps = 0;
    long result;
    for (; (result = userfault_probe()) == -EAGAIN; sys_pause(&steps)) {
        if (steps == PATIENCE)
            pause = ADD(queue.pauses_asked, 1, SEQ_CST);
        if (steps >= PATIENCE && (int32_t)(LOAD(queue.pauses_begun, SEQ_CST) - pause) >= 0)
            break;
    }
    if (result == -ECHILD)
        return result;
    uint32_t reads = LOAD(queue.reads, SEQ_CST);
    for (steps = 0; reads & 1 && LOAD(queue.reads, ACQUIRE) == reads;)
        sys_pause(&steps);
    uint32_t queued = LOAD(queue.queued, ACQUIRE);
    while ((int32_t)(queued - LOAD(queue.delivered, ACQUIRE)) > 0)
        sys_pause(&steps);
    return result == -EAGAIN ? 0 : result;
}

bool queue_hears_spare_page(void)
{
    selftest_expect(userfault_spare_page());
    userfault_discard_spare_page();
    bool synced = !queue_sync();
    return selftest_heard(RELTAP_SOURCE_KERNEL) && synced;
}

/* A thread is still counted for a moment after it has been joined, and unshare would refuse. */
static void join(const struct helper *helper)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(helper->thread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    long process = sys2(SYS_getpid, 0, 0);
    for (unsigned steps = 0; steps < 500 && !sys3(SYS_tgkill, process, helper->id, 0);)
        sys_pause(&steps);
}

int queue_start(bool after_gap)
{
    STORE(state, RUNNING, RELAXED);
    queue.dropped_advice = (struct span){0};
    int error =
        helper_thread_start(&delivery_thread.thread, "reltap/deliver", deliver_events, NULL);
    if (!error && after_gap)
        enqueue((reltap_event){.type = RELTAP_EVENT_RELEASE, .cause = RELTAP_CAUSE_GAP});
    if (!error && (error = helper_thread_start(&reader.thread, "reltap/read", read_events, NULL))) {
        enqueue((reltap_event){0});
        join(&delivery_thread);
    }
    STORE(started, !error, RELEASE);
    return error;
}

void queue_stop(void)
{
    STORE(state, STOPPING, RELEASE);
    if (userfault_is_ours())
        userfault_discard_spare_page();
    STORE(state, STOPPED, RELEASE);
    join(&reader);
    join(&delivery_thread);
    STORE(started, false, RELEASE);
}

void queue_after_fork(void)
{
    started = false;
    queue.delivered = queue.queued = queue.reads = 0;
}
