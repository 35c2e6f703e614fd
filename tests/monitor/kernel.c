/* The kernel source hears inline system calls, and disturbs the program as little as it can. */
#include "denial.h"
#include "harness/listener.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

static struct listener *listener;
static char *pages;

static void start(void)
{
    if (!have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    setenv("RELTAP_SOURCES", "all", 1);
    listener = listen_to_watched();
}

static size_t releases_after_inline_unmap(char *address)
{
    assert_int_equal(inline_syscall(SYS_munmap, (long)address, (long)page, 0, 0, 0, 0), 0);
    assert_ok(reltap_sync(session()));
    return releases_of(listener, address);
}

static void an_inline_release_is_heard_once_and_flagged_late(void)
{
    start();
    pages = watched_pages(listener, 1);
    assert_int_equal(releases_after_inline_unmap(pages), 1);
    assert_int_equal(listener->events[0].source, RELTAP_SOURCE_KERNEL);
    assert_true(listener->events[0].flags & RELTAP_FLAG_LATE);
    assert_true(coverage_of(listener->subscription).late & RELTAP_WAY_INLINE);
}

static void a_hooked_unmap_is_not_heard_again(void)
{
    start();
    pages = watched_pages(listener, 1);
    assert_int_equal(munmap(pages, page), 0);
    assert_ok(reltap_sync(session()));
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).source, RELTAP_SOURCE_RELOC);
}

static void a_watch_outlasts_a_hooked_discard(void)
{
    start();
    pages = watched_pages(listener, 1);
    assert_int_equal(madvise(pages, page, MADV_DONTNEED), 0);
    assert_ok(reltap_sync(session()));
    *pages = 1;
    listener->count = 0;
    assert_int_equal(releases_after_inline_unmap(pages), 1);
}

static void ending_one_watch_leaves_those_that_overlap_it(void)
{
    start();
    struct listener *other = listen_to_watched();
    pages = watched_pages(listener, 2);
    assert_ok(reltap_watch(listener->subscription, pages, page));
    assert_ok(reltap_unwatch(listener->subscription, pages, page));
    assert_ok(reltap_watch(other->subscription, pages + page, page));
    assert_ok(reltap_unsubscribe(other->subscription));
    assert_int_equal(releases_after_inline_unmap(pages), 1);
    assert_int_equal(releases_after_inline_unmap(pages + page), 1);
}

/* With no neighbour that it could be merged with. */
static char *map_alone(size_t count)
{
    char *guarded = map_pages(count + 2);
    assert_int_equal(mprotect(guarded, page, PROT_NONE), 0);
    assert_int_equal(mprotect(guarded + (count + 1) * page, page, PROT_NONE), 0);
    return guarded + page;
}

static void the_kernel_leaves_a_mapping_with_its_last_watch(void)
{
    start();
    struct listener *other = listen_to_watched();
    pages = map_alone(8);
    assert_ok(reltap_watch(listener->subscription, pages + page, page));
    assert_ok(reltap_watch(other->subscription, pages + 5 * page, page));
    assert_ok(reltap_unwatch(listener->subscription, pages + page, page));
    assert_true(is_under_userfaultfd(pages + 5 * page));
    assert_ok(reltap_unsubscribe(other->subscription));
    for (size_t i = 0; i < 8; i++)
        assert_false(is_under_userfaultfd(pages + i * page));
}

static void a_range_that_was_discarded_unseen_takes_no_watch_until_it_is_unmapped(void)
{
    start();
    for (int hooked = 0; hooked < 2; hooked++) {
        pages = map_alone(3);
        assert_ok(reltap_watch(listener->subscription, pages, 3 * page));
        assert_int_equal(madvise(pages, page, MADV_DONTNEED), 0);
        inline_syscall(SYS_madvise, (long)(pages + page), 2 * (long)page, MADV_DONTNEED, 0, 0, 0);
        assert_ok(reltap_sync(session()));
        assert_ok(reltap_unwatch(listener->subscription, pages, 3 * page));
        assert_fails(reltap_watch(listener->subscription, pages + page, page), EAGAIN, "madvise");
        if (hooked)
            munmap(pages + page, page);
        else
            inline_syscall(SYS_munmap, (long)(pages + page), (long)page, 0, 0, 0, 0);
        assert_true(mmap(pages + page, page, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) !=
                    MAP_FAILED);
        assert_ok(reltap_sync(session()));
        assert_ok(reltap_watch(listener->subscription, pages, 2 * page));
        assert_fails(reltap_watch(listener->subscription, pages + 2 * page, page), EAGAIN,
                     "madvise");
    }
}

static void a_subscriber_that_never_watches_is_not_told_that_it_is_served(void)
{
    start();
    reltap_coverage coverage = coverage_of(listen_to_releases()->subscription);
    assert_false(coverage.sources & RELTAP_SOURCE_KERNEL);
    assert_false(coverage.ways & RELTAP_WAY_INLINE);
}

static void untouched_watched_pages_work_for_the_program_and_the_kernel(void)
{
    start();
    pages = watched_pages(listener, 3);
    pages[0] = pages[page];
    assert_int_equal(peek(pages + 2 * page), 0);
    assert_non_null(getcwd(pages + 2 * page, page));
}

static void a_range_that_the_kernel_cannot_take_is_refused_unless_partial_will_do(void)
{
    start();
    struct listener *lenient =
        listen_to(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL);
    pages = map_pages(3) + page; /* a hole too small for the library's own mappings */
    assert_int_equal(munmap(pages, page), 0);
    assert_fails(reltap_watch(listener->subscription, pages, page), EAGAIN, "userfaultfd");
    assert_int_equal(statistics().watches, 0);
    assert_int_equal(reltap_watch(lenient->subscription, pages, page), RELTAP_WATCH_PARTIAL);
    assert_int_equal(munmap(pages, page), 0);
    assert_int_equal(releases_of(lenient, pages), 1);
}

static long count_mappings(void)
{
    return strtol(run_shell("wc -l </proc/%d/maps", getpid()).out, NULL, 10);
}

static void watches_and_hooked_discards_split_no_mapping(void)
{
    enum { RANGES = 10000, OF_OUR_OWN = 32 };
    start();
    pages = map_pages(2 * RANGES);
    long before = count_mappings();
    for (size_t i = 0; i < RANGES; i++)
        assert_ok(reltap_watch(listener->subscription, pages + 2 * i * page, page));
    for (size_t i = 0; i < RANGES; i += 25)
        assert_int_equal(madvise(pages + i * page, page, MADV_DONTNEED), 0);
    assert_in_range(count_mappings(), before - OF_OUR_OWN, before + OF_OUR_OWN);
}

static long huge_kib(void)
{
    return strtol(run_shell("awk '/^AnonHuge/ {print $2}' /proc/%d/smaps_rollup", getpid()).out,
                  NULL, 10);
}

static void a_small_watch_leaves_a_huge_page_whole(void)
{
    start();
    pages = map_bytes(8 * MIB);
    madvise(pages, 8 * MIB, MADV_HUGEPAGE);
    memset(pages, 1, 8 * MIB);
    long before = huge_kib();
    for (size_t at = MIB / 2; at < 8 * MIB; at += MIB)
        assert_ok(reltap_watch(listener->subscription, pages + at, page));
    assert_true(huge_kib() >= before);
    close_session();
    assert_true(huge_kib() >= before);
}

static void unmap_in_child(void)
{
    assert_true(releases_after_inline_unmap(pages) > 0);
}

static void both_sides_of_a_fork_go_on_hearing(void)
{
    start();
    pages = watched_pages(listener, 1);
    in_fork(unmap_in_child);
    assert_int_equal(listener->count, 0);
    assert_int_equal(releases_after_inline_unmap(pages), 1);
}

static void *unmap_inline(void *address)
{
    inline_syscall(SYS_munmap, (long)address, (long)page, 0, 0, 0, 0);
    return NULL;
}

static void sync_waits_for_the_release_of_an_address_that_was_reused(void)
{
    start();
    for (int round = 0; round < 100; round++) {
        pages = watched_pages(listener, 1);
        listener->count = 0;
        pthread_t thread = spawn(unmap_inline, pages);
        while (inline_syscall(SYS_mmap, (long)pages, (long)page, READ_WRITE,
                              ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) < 0 &&
               !listener->count)
            sched_yield();
        assert_ok(reltap_sync(session()));
        assert_int_equal(releases_of(listener, pages), 1);
        join(thread);
        assert_ok(reltap_unwatch(listener->subscription, pages, page));
    }
}

static void closing_ends_the_thread_and_the_descriptors(void)
{
    size_t files = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    start();
    pages = watched_pages(listener, 1);
    close_session();
    assert_int_equal(releases_after_inline_unmap(pages), 0);
    assert_int_equal(count_entries("/proc/self/fd"), files);
    while (count_entries("/proc/self/task") > threads)
        sched_yield();
}

/* As a daemon does. */
static void closing_every_descriptor_is_no_silent_loss(void)
{
    start();
    pages = watched_pages(listener, 1);
    for (int file = STDERR_FILENO + 1; file < 64; file++)
        close(file);
    int reused = memfd_create("the program's", 0);
    assert_true(releases_after_inline_unmap(pages) > 0);
    assert_true(coverage_of(listener->subscription).ways & RELTAP_WAY_INLINE);
    pages = watched_pages(listener, 1);
    listener->count = 0;
    assert_true(releases_after_inline_unmap(pages) > 0);
    close_session();
    assert_int_equal(close(reused), 0);
}

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_cache_lock(const reltap_event *event, void *data)
{
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
}

static void a_flood_under_the_callbacks_own_lock_neither_hangs_nor_is_lost(void)
{
    enum { PAGES = 3000 };
    start();
    reltap_subscription *locker =
        subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, take_cache_lock, NULL);
    pages = watched_pages(listener, PAGES);
    assert_ok(reltap_watch(locker, pages, PAGES * page));
    pthread_mutex_lock(&cache_lock);
    for (size_t i = 0; i < PAGES; i++)
        unmap_inline(pages + i * page);
    pthread_mutex_unlock(&cache_lock);
    assert_ok(reltap_sync(session()));
    for (size_t i = 0; i < PAGES; i++)
        assert_true(releases_of(listener, pages + i * page) > 0);
}

static void unmap_watched_page(void)
{
    munmap(pages, page);
}

/* Such a child still has the parent's descriptor, through which it would act on the parent. */
static void a_release_in_a_child_before_our_handler_does_not_deafen_the_parent(void)
{
    pthread_atfork(NULL, NULL, unmap_watched_page);
    start();
    pages = watched_pages(listener, 1);
    in_fork(unmap_watched_page);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        unmap_watched_page();
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(releases_after_inline_unmap(pages), 1);
}

static void it_works_and_stops_with_all_memory_locked(void)
{
    if (mlockall(MCL_FUTURE | MCL_ONFAULT) != 0 ||
        mmap(NULL, LARGE_BLOCK, PROT_NONE, ANONYMOUS, -1, 0) == MAP_FAILED)
        give_up("too little memory may be locked");
    start();
    assert_true(coverage_of(listener->subscription).ways & RELTAP_WAY_INLINE);
    close_session();
}

static atomic_int changes, stopping;

static void *watch_and_unwatch(void *address)
{
    for (; !stopping; changes++) {
        reltap_watch(listener->subscription, address, page);
        reltap_unwatch(listener->subscription, address, page);
    }
    return NULL;
}

static void a_partly_watched_mapping_can_grow_while_other_watches_change(void)
{
    start();
    pthread_t thread = spawn(watch_and_unwatch, (void *)page);
    await(&changes, 1);
    time_t end = time(NULL) + PATIENCE_SECONDS / 2; /* an emulator does not reach every round */
    for (int round = 0; round < 10000 && time(NULL) < end; round++) {
        pages = map_pages(3);
        assert_ok(reltap_watch(listener->subscription, pages + page, page));
        char *grown = mremap(pages, 3 * page, 8 * page, MREMAP_MAYMOVE);
        assert_ptr_not_equal(grown, MAP_FAILED);
        munmap(grown, 8 * page);
        assert_ok(reltap_unwatch(listener->subscription, pages + page, page));
        listener->count = 0;
    }
    stopping = 1;
    join(thread);
}

static void the_process_ends_with_the_programs_last_thread(void)
{
    start();
    assert_ends_with_last_thread(linger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(an_inline_release_is_heard_once_and_flagged_late),
        isolated(a_hooked_unmap_is_not_heard_again),
        isolated(a_watch_outlasts_a_hooked_discard),
        isolated(ending_one_watch_leaves_those_that_overlap_it),
        isolated(the_kernel_leaves_a_mapping_with_its_last_watch),
        isolated(a_range_that_was_discarded_unseen_takes_no_watch_until_it_is_unmapped),
        isolated(a_subscriber_that_never_watches_is_not_told_that_it_is_served),
        isolated(untouched_watched_pages_work_for_the_program_and_the_kernel),
        isolated(a_range_that_the_kernel_cannot_take_is_refused_unless_partial_will_do),
        isolated(watches_and_hooked_discards_split_no_mapping),
        isolated(a_small_watch_leaves_a_huge_page_whole),
        isolated(both_sides_of_a_fork_go_on_hearing),
        isolated(sync_waits_for_the_release_of_an_address_that_was_reused),
        isolated(closing_ends_the_thread_and_the_descriptors),
        isolated(closing_every_descriptor_is_no_silent_loss),
        isolated(a_flood_under_the_callbacks_own_lock_neither_hangs_nor_is_lost),
        isolated(a_release_in_a_child_before_our_handler_does_not_deafen_the_parent),
        isolated(it_works_and_stops_with_all_memory_locked),
        isolated(a_partly_watched_mapping_can_grow_while_other_watches_change),
        isolated(the_process_ends_with_the_programs_last_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
