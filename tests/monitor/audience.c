/* Exactly the subscribers that watch a range hear its release, however many they are, whatever the
 * sizes, and whatever a fork or the self-test interrupts. */
#include "harness/listener.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>

#define GIB ((size_t)1 << 30)

/* More subscribers than the watch map has columns. */
enum { SUBSCRIBERS = 10, WATCHES = 60 };

static reltap_subscription *subscriptions[SUBSCRIBERS];
static _Thread_local volatile unsigned hearers;

static struct watch {
    char *start;
    size_t length;
    unsigned owner;
} watches[WATCHES];

static void note_hearer(const reltap_event *event, void *index)
{
    if (!(event->flags & RELTAP_FLAG_LATE))
        hearers |= 1U << (uintptr_t)index;
}

static void subscribe_some(unsigned count)
{
    for (uintptr_t i = 0; i < count; i++)
        subscriptions[i] =
            subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL,
                      note_hearer, (void *)i);
}

/* The middle of 8 GiB of address space, on a multiple of 4 GiB, where two leaves of the map meet.
 */
static char *middle;

static void reserve(void)
{
    char *area = mmap(NULL, 12 * GIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(area, MAP_FAILED);
    middle = area + 4 * GIB + -(uintptr_t)area % (4 * GIB);
}

/* Each power of two is as likely as any other. */
static size_t some_pages(unsigned *seed, size_t most_bytes)
{
    unsigned bits = (unsigned)rand_r(seed) % (unsigned)(__builtin_ctzl(most_bytes / page) + 1);
    return 1 + (size_t)rand_r(seed) % ((size_t)1 << bits);
}

/* Half of the ranges start or end within a page of where some watch does. */
static struct watch some_range(unsigned *seed, size_t most_bytes)
{
    size_t length = some_pages(seed, most_bytes) * page;
    char *start = middle + (rand_r(seed) % 2 ? 1 : -1) * (long)(some_pages(seed, GIB) * page);
    const struct watch *near = &watches[rand_r(seed) % WATCHES];
    if (near->length && rand_r(seed) % 2) {
        char *edge = (rand_r(seed) % 2 ? near->start - length : near->start + near->length) +
                     (rand_r(seed) % 3 - 1) * (long)page;
        start = labs(edge - middle) < 2 * (long)GIB - (long)page ? edge : start;
    }
    return (struct watch){start, length, 0};
}

static void assert_heard_by_its_watchers(struct watch release)
{
    unsigned expected = 0;
    for (const struct watch *w = watches; w < watches + WATCHES; w++)
        if (w->length && w->start < release.start + release.length &&
            release.start < w->start + w->length)
            expected |= 1U << w->owner;
    hearers = 0;
    if (!EMULATED || release.length <= MIB) /* qemu-user takes its time over each page */
        assert_int_equal(madvise(release.start, release.length, MADV_DONTNEED), 0);
    else
        assert_ok(reltap_report_release(session(), release.start, release.length, 0));
    assert_int_equal(hearers, expected);
}

static void replace_a_watch(struct watch *watch, unsigned *seed, unsigned count, size_t most_bytes)
{
    if (watch->length)
        assert_ok(reltap_unwatch(subscriptions[watch->owner], watch->start, watch->length));
    *watch = some_range(seed, most_bytes);
    watch->owner = (unsigned)rand_r(seed) % count;
    assert_true(reltap_watch(subscriptions[watch->owner], watch->start, watch->length) >= 0);
}

static void compare_with_a_list(unsigned count, size_t most_bytes)
{
    unsigned seed = count;
    reserve();
    subscribe_some(count);
    for (int round = 0; round < 3000; round++) {
        replace_a_watch(&watches[rand_r(&seed) % WATCHES], &seed, count, most_bytes);
        for (int i = 0; i < 4; i++)
            assert_heard_by_its_watchers(some_range(&seed, GIB));
    }
}

static void the_watch_map_agrees_with_a_list(void)
{
    compare_with_a_list(3, 64 * MIB);
}

static void so_do_the_trees_of_subscribers_and_watches_that_it_cannot_show(void)
{
    compare_with_a_list(SUBSCRIBERS, 2 * GIB);
}

static atomic_int stopping, changes;

static void *watch_and_unwatch(void *unused)
{
    for (unsigned seed = 1; !stopping; changes++) {
        const struct watch *standing = &watches[rand_r(&seed) % WATCHES];
        size_t length = page * (1 + (size_t)rand_r(&seed) % (standing->length / page));
        assert_true(reltap_watch(subscriptions[standing->owner], standing->start, length) >= 0);
        assert_ok(reltap_unwatch(subscriptions[standing->owner], standing->start, length));
    }
    return NULL;
}

static void check_and_end_the_watches(void)
{
    unsigned seed = (unsigned)getpid();
    for (int i = 0; i < 50; i++)
        assert_heard_by_its_watchers(some_range(&seed, MIB));
    for (struct watch *w = watches; w < watches + WATCHES; w++)
        assert_heard_by_its_watchers(*w);
    for (struct watch *w = watches; w < watches + WATCHES; w++)
        assert_ok(reltap_unwatch(subscriptions[w->owner], w->start, w->length));
    assert_in_range(statistics().watches, 0, 1); /* the other thread's */
    assert_int_equal(statistics().gaps, 0);
}

static void a_child_keeps_the_watches_that_another_thread_was_changing(void)
{
    unsigned seed = 1;
    setenv("RELTAP_SOURCES", "site", true); /* with the kernel source a child starts with a gap */
    reserve();
    subscribe_some(2);
    for (struct watch *watch = watches; watch < watches + WATCHES; watch++)
        replace_a_watch(watch, &seed, 2, MIB);
    pthread_t thread = spawn(watch_and_unwatch, NULL);
    for (int i = 0; i < (EMULATED ? 10 : 200); i++) {
        await_progress(&changes, 1);
        in_fork(check_and_end_the_watches);
    }
    stopping = 1;
    join(thread);
}

static atomic_int handled, unheard;

static void release_in_handler(int signal)
{
    int saved_errno = errno;
    char *address = map_pages(1);
    hearers = 0;
    munmap(address, page);
    unheard += !hearers;
    handled++;
    errno = saved_errno;
}

static void the_self_test_swallows_no_release_of_a_signal_handler(void)
{
    reltap_subscription *subscription = subscribe(RELTAP_EVENT_RELEASE, 0, note_hearer, NULL);
    struct sigevent how = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    long interval = EMULATED ? 3000000 : 200000;
    int timer;
    signal(SIGUSR1, release_in_handler);
    assert_int_equal(syscall(SYS_timer_create, CLOCK_MONOTONIC, &how, &timer), 0);
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{0, interval}, {0, interval}}, NULL);
    while (handled < (EMULATED ? 100 : 2000))
        coverage_of(subscription);
    signal(SIGUSR1, SIG_IGN);
    assert_int_equal(unheard, 0);
}

static void a_tag_in_an_address_is_ignored_where_the_kernel_ignores_it(void)
{
    struct listener *listener = listen_to_watched();
    char *pages = map_pages(2), *tagged = (char *)((uintptr_t)pages | 0x5aUL << 56);
#ifdef PR_SET_TAGGED_ADDR_CTRL
    /* qemu-user needs this, and Linux does not. */
    prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
#endif
    if (inline_syscall(SYS_madvise, (long)tagged, (long)page, MADV_NORMAL, 0, 0, 0)) {
        assert_ok(reltap_watch(listener->subscription, pages, page));
        assert_int_equal(syscall(SYS_munmap, tagged, page), -1);
        assert_int_equal(listener->count, 0);
        return;
    }
    assert_ok(reltap_watch(listener->subscription, tagged, page));
    assert_ok(reltap_watch(listener->subscription, pages + page, page));
    assert_int_equal(madvise(pages, page, MADV_DONTNEED), 0);
    assert_int_equal(munmap(tagged + page, page), 0);
    assert_ok(reltap_report_release(session(), tagged, page, 0));
    assert_int_equal(releases_of(listener, pages), 2);
    assert_int_equal(releases_of(listener, pages + page), 1);
    assert_ok(reltap_unwatch(listener->subscription, pages, page));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(the_watch_map_agrees_with_a_list),
        isolated(so_do_the_trees_of_subscribers_and_watches_that_it_cannot_show),
        isolated(a_child_keeps_the_watches_that_another_thread_was_changing),
        isolated(the_self_test_swallows_no_release_of_a_signal_handler),
        isolated(a_tag_in_an_address_is_ignored_where_the_kernel_ignores_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
