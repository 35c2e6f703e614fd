/* Starting and stopping the kernel source. */
#include "base/fork.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/kernel_queue.h"
#include "monitor/sources/kernel_ranges.h"
#include "monitor/sources/source.h"
#include "monitor/sources/userfault.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Guards all of this. It comes between the patcher's lock and the watch lock. */
static struct fork_lock lock;
static const char *why_stopped = source_not_asked_for;
static bool failed, forked_from_threads;

/* In a forked child, which gets no thread until it calls the library. */
static bool asleep;

static void stop(void)
{
    if (kernel_takes_watches)
        kernel_accept(false);
    if (userfault_is_inherited())
        queue_after_fork();
    else if (queue_is_started())
        queue_stop();
    userfault_close();
}

static void start(bool after_gap)
{
    static char problem[128];
    const char *what = "ThreadSanitizer kills a forked child that starts a thread";
    int error =
        forked_from_threads && thread_sanitizer_is_present() ? -ENOTSUP : userfault_open(&what);
    if (!error && (error = queue_start(after_gap))) {
        what = "cannot start a thread";
        userfault_close();
    }
    if (error)
        snprintf(problem, sizeof problem, "%s: %s", what, strerror(-error));
    why_stopped = error ? problem : NULL;
    if (!error)
        kernel_accept(true);
}

static int set(const struct demand *demand)
{
    bool stands_in =
        demand->watchers & SOURCES_AUTO && (!(demand->heard & RELTAP_WAY_LIBC) || demand->evidence);
    bool wanted = demand->watchers & RELTAP_SOURCE_KERNEL || stands_in;
    fork_lock_take(&lock);
    if (!wanted || demand->valgrind) {
        stop();
        STORE(asleep, false, RELEASE);
        failed = false;
        why_stopped = wanted ? "valgrind has no userfaultfd" : source_not_asked_for;
    } else if (!asleep &&
               !(kernel_is_running() && userfault_is_ours() && !userfault_is_inherited())) {
        bool was_lost = kernel_takes_watches;
        stop();
        start(was_lost);
    }
    fork_lock_give(&lock);
    return 0;
}

static unsigned hears(const char **why_not)
{
    *why_not = why_stopped ? why_stopped : failed ? "it failed its self-test" : NULL;
    return *why_not
               ? 0
               : RELTAP_WAY_IMPORTED | RELTAP_WAY_LIBC | RELTAP_WAY_ALLOCATOR | RELTAP_WAY_INLINE;
}

static void test(void)
{
    failed = !why_stopped && !(kernel_is_running() && queue_hears_spare_page());
}

static void sync_events(void)
{
    bool heard_all = queue_is_started() && !queue_sync();
    if (!heard_all && LOAD(kernel_takes_watches, ACQUIRE))
        dispatch_loss(LOAD(watchers, ACQUIRE));
}

static void after_fork(void)
{
    forked_from_threads = !thread_is_alone();
    asleep |= kernel_takes_watches;
    kernel_ranges_after_fork();
    queue_after_fork();
    userfault_close();
}

/* If it cannot start, it is left taking watches with no queue, so that each sync reports the loss
 * until coverage is worked out again. */
static void wake(void)
{
    if (likely(!LOAD(asleep, ACQUIRE)))
        return;
    int saved_errno = errno;
    uint8_t was = own_calls_begin(this_thread);
    fork_lock_take(&lock);
    if (asleep) {
        start(true);
        STORE(kernel_takes_watches, true, RELEASE);
        STORE(asleep, false, RELEASE);
    }
    fork_lock_give(&lock);
    own_calls_end(this_thread, was);
    errno = saved_errno;
}

const struct source kernel_source = {
    .name = "kernel",
    .bit = RELTAP_SOURCE_KERNEL,
    .fallback = true,
    .late = true,
    .set = set,
    .hears = hears,
    .test = test,
    .watch = kernel_watch,
    .unwatch = kernel_unwatch,
    .sync = sync_events,
    .after_fork = after_fork,
    .wake = wake,
};
