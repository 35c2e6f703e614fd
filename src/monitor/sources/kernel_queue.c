#include "monitor/sources/kernel_queue.h"

#include "base/helper_thread.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/kernel.h"

#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

enum { QUEUE_LENGTH = 1024 };

static int descriptor = -1;
static ino_t identity;
static void *spare;
static pthread_t reader, courier;
static bool started;

/* Stopping sends the reader one last event, and sleeps until it is read. If that cannot be sent,
 * the reader finds STOPPED when its wait times out. */
static enum { RUNNING, STOPPING, STOPPED } state;

/* The reader alone advances `queued` and the courier alone `delivered`, each with release order
 * after it is done with the entry. `reads` is odd from before a read until what it got is queued.
 * The last free entry takes a gap, which stands for all that is dropped until there is room. An
 * entry with no type ends the courier. */
static struct {
    reltap_event events[QUEUE_LENGTH];
    uint32_t queued, delivered, reads;
} queue;

static ino_t identity_of(int file)
{
    struct stat status = {0};
    sys2(SYS_fstat, file, (long)&status);
    return status.st_ino;
}

int queue_file(void)
{
    return LOAD(descriptor, ACQUIRE);
}

bool queue_file_is_ours(void)
{
    int file = queue_file();
    return file >= 0 && identity_of(file) == identity;
}

bool queue_is_started(void)
{
    return LOAD(started, ACQUIRE);
}

static void close_file(void)
{
    bool ours = queue_file_is_ours();
    int file = __atomic_exchange_n(&descriptor, -1, __ATOMIC_ACQ_REL);
    if (ours)
        sys2(SYS_close, file, 0);
}

static void enqueue(reltap_event event)
{
    unsigned steps = 0;
    uint32_t used;
    while ((used = queue.queued - LOAD(queue.delivered, SEQ_CST)) == QUEUE_LENGTH) {
        if (event.type == RELTAP_EVENT_RELEASE)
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

/* Returns false after the event that stopping sends. */
static bool read_some(int file)
{
    struct uffd_msg messages[16] = {0};
    bool more = true;
    ADD(queue.reads, 1, SEQ_CST);
    long bytes = sys3(SYS_read, file, (long)messages, sizeof messages);
    for (long i = 0; i < bytes / (long)sizeof *messages; i++) {
        more &= messages[i].arg.remove.start != (uintptr_t)spare || LOAD(state, ACQUIRE) == RUNNING;
        enqueue_message(&messages[i]);
    }
    ADD(queue.reads, 1, RELEASE);
    return more;
}

static void *read_events(void *unused)
{
    struct pollfd wanted = {.fd = queue_file(), .events = POLLIN};
    for (bool more = true; more && LOAD(state, ACQUIRE) != STOPPED;) {
        /* If the descriptor is closed and its number reused, only the time limit ends the wait. */
        long ready = sys6(SYS_ppoll, (long)&wanted, 1, (long)&(struct timespec){1, 0}, 0, 0, 0);
        if (!queue_file_is_ours() || (!ready && program_has_ended())) {
            close_file();
            enqueue((reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST});
            break;
        }
        more = read_some(wanted.fd);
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

void queue_drain(void)
{
    unsigned steps = 0;
    uint32_t reads = LOAD(queue.reads, SEQ_CST);
    while (reads & 1 && LOAD(queue.reads, ACQUIRE) == reads)
        sys_pause(&steps);
    uint32_t queued = LOAD(queue.queued, ACQUIRE);
    while ((int32_t)(queued - LOAD(queue.delivered, ACQUIRE)) > 0)
        sys_pause(&steps);
}

int queue_start(int file, void *spare_page)
{
    spare = spare_page;
    identity = identity_of(file);
    STORE(state, RUNNING, RELAXED);
    STORE(descriptor, file, RELEASE);
    sigset_t all, before;
    sigfillset(&all); /* the program's signals must not land on our threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&courier, NULL, deliver_events, NULL);
    if (!error && (error = pthread_create(&reader, NULL, read_events, NULL))) {
        enqueue((reltap_event){0});
        pthread_join(courier, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        STORE(descriptor, -1, RELEASE);
        return error;
    }
    pthread_setname_np(reader, "reltap/read");
    pthread_setname_np(courier, "reltap/deliver");
    STORE(started, true, RELEASE);
    return 0;
}

void queue_stop(void)
{
    STORE(state, STOPPING, RELEASE);
    if (queue_file_is_ours())
        kernel_discard(spare);
    STORE(state, STOPPED, RELEASE);
    pthread_join(reader, NULL);
    pthread_join(courier, NULL);
    STORE(started, false, RELEASE);
    close_file();
}

bool queue_after_fork(void)
{
    bool drained = queue.delivered == queue.queued && !(queue.reads & 1);
    close_file();
    started = false;
    queue.delivered = queue.queued = queue.reads = 0;
    return drained;
}
