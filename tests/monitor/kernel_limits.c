/* What the manual says of the kernel source's reach, and what it leaves of the host's. */
#include "denial.h"
#include "harness/listener.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/shm.h>

static struct listener *listener;
static char *pages;

static void start(void)
{
    if (!have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    setenv("RELTAP_SOURCES", "all", 1);
    listener = listen_to(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED);
}

static bool hears_inline(long number, long b, long c, long d, long e)
{
    assert_ok(reltap_watch(listener->subscription, pages, page));
    listener->count = 0;
    assert_true(inline_syscall(number, (long)pages, b, c, d, e, 0) >= 0);
    assert_ok(reltap_sync(session()));
    return releases_of(listener, pages);
}

static char *shared_pages(size_t count)
{
    return mmap(NULL, count * page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void it_hears_what_the_manual_says(void)
{
    const long size = (long)page;
    start();
    pages = map_pages(1);
    assert_true(hears_inline(SYS_madvise, size, MADV_DONTNEED, 0, 0));
    pages = map_pages(1);
    assert_true(hears_inline(SYS_madvise, size, MADV_FREE, 0, 0));
    pages = map_pages(1);
    assert_true(hears_inline(SYS_mmap, size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1));
    assert_true(
        hears_inline(SYS_mremap, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (long)map_pages(1)));
    pages = shared_pages(2);
    assert_true(hears_inline(SYS_madvise, size, MADV_REMOVE, 0, 0));
    pages = shared_pages(2);
    assert_false(hears_inline(SYS_remap_file_pages, size, 0, 1, 0));
    int id = shmget(IPC_PRIVATE, page, 0600);
    pages = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    if (reltap_watch(listener->subscription, pages, page) == 0)
        assert_false(hears_inline(SYS_shmdt, 0, 0, 0, 0));
}

static void it_cannot_take_a_shared_mapping_that_can_never_be_written(void)
{
    start();
    pages = mmap(NULL, page, PROT_READ, MAP_SHARED, open("/proc/self/exe", O_RDONLY), 0);
    assert_fails(reltap_watch(listener->subscription, pages, page), EAGAIN, "userfaultfd");
}

static void it_takes_part_of_a_huge_page(void)
{
    start();
    pages = mmap(NULL, 2 * MIB, READ_WRITE, ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        give_up("this kernel cannot map or move a huge page of 2 MiB");
    assert_true(hears_inline(SYS_munmap, 2 * MIB, 0, 0, 0));
}

static void a_partly_watched_mapping_can_be_moved_by_any_call(void)
{
    start();
    pages = watched_pages(listener, 4);
    assert_ok(reltap_unwatch(listener->subscription, pages, 4 * page));
    assert_ok(reltap_watch(listener->subscription, pages + page, page));
    char *to = map_pages(4);
    long moved = inline_syscall(SYS_mremap, (long)pages, 4 * (long)page, 4 * (long)page,
                                MREMAP_MAYMOVE | MREMAP_FIXED, (long)to, 0);
    assert_ptr_equal(moved, to);
    pages = map_pages(4);
    assert_ok(reltap_watch(listener->subscription, pages + page, page));
    to = map_pages(4);
    assert_ptr_equal(mremap(pages, 4 * page, 4 * page, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
}

static void its_descriptor_is_never_a_standard_one(void)
{
    close(STDIN_FILENO);
    start();
    need_source(listener->subscription, RELTAP_SOURCE_KERNEL);
    assert_int_equal(open("/dev/null", O_RDONLY), STDIN_FILENO);
}

static size_t count_threads(void)
{
    return count_entries("/proc/self/task") - 2; /* . and .. */
}

static void use_it_late(void)
{
    unload(load(FIXTURE("releaser"), RTLD_NOW));
    assert_int_equal(inline_syscall(SYS_munmap, (long)pages, (long)page, 0, 0, 0, 0), 0);
    assert_int_equal(count_threads(), 1);
    listener->count = 0;
    assert_ok(reltap_sync(session()));
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).cause, RELTAP_CAUSE_GAP);
    pages += page;
    assert_true(hears_inline(SYS_munmap, (long)page, 0, 0, 0));
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).cause, RELTAP_CAUSE_MUNMAP);
}

static void fork_again(void)
{
    assert_int_equal(count_threads(), 1);
    in_fork(use_it_late);
}

static void a_child_has_no_thread_of_ours_until_it_calls_and_then_hears_a_gap(void)
{
    start();
    pages = watched_pages(listener, 2);
    in_fork(use_it_late);
    in_fork(fork_again);
}

static atomic_int stopping, discards;

static void *discard_for_ever(void *address)
{
    for (; !stopping; discards++)
        inline_syscall(SYS_madvise, (long)address, (long)page, MADV_DONTNEED, 0, 0, 0);
    return NULL;
}

static atomic_int strays;

static void count_strays(const reltap_event *event, void *quiet_page)
{
    strays += holds(event->address, event->length, quiet_page);
}

static void sync_does_not_wait_for_releases_made_after_it(void)
{
    enum { THREADS = 16 };
    pthread_t threads[THREADS];
    start();
    assert_ok(reltap_unsubscribe(listener->subscription));
    pages = map_pages(THREADS + 1);
    reltap_subscription *subscription = subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED,
                                                  count_strays, pages + THREADS * page);
    assert_ok(reltap_watch(subscription, pages, (THREADS + 1) * page));
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(discard_for_ever, pages + i * page);
    for (int i = 0; i < 5; i++) {
        await_progress(&discards, THREADS);
        assert_ok(reltap_sync(session())); /* starved, it would never return */
    }
    stopping = 1;
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    assert_ok(reltap_sync(session()));
    assert_int_equal(strays, statistics().gaps); /* which only a full queue makes */
    listener = listen_to_watched();
    pages = map_pages(1);
    assert_true(hears_inline(SYS_madvise, (long)page, MADV_DONTNEED, 0, 0));
}

static atomic_int delivering, parked, ended;

static void deliver_slowly(const reltap_event *event, void *data)
{
    delivering++;
    await(&parked, 1);
}

static void park(int signal)
{
    parked = 1;
    await(&ended, 1);
}

static void *sync_session(void *unused)
{
    assert_ok(reltap_sync(session()));
    return NULL;
}

static void sync_returns_if_the_source_stops_meanwhile(void)
{
    start();
    reltap_subscription *slow =
        subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, deliver_slowly, NULL);
    assert_ok(reltap_watch(slow, pages = map_pages(1), page));
    assert_int_equal(inline_syscall(SYS_munmap, (long)pages, (long)page, 0, 0, 0, 0), 0);
    await(&delivering, 1);
    signal(SIGUSR1, park);
    pthread_t waiter = spawn(sync_session, NULL);
    linger();
    pthread_kill(waiter, SIGUSR1);
    assert_ok(reltap_unsubscribe(slow));
    assert_ok(reltap_unsubscribe(listener->subscription));
    ended = 1;
    join(waiter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(it_hears_what_the_manual_says),
        isolated(it_cannot_take_a_shared_mapping_that_can_never_be_written),
        isolated(it_takes_part_of_a_huge_page),
        isolated(a_partly_watched_mapping_can_be_moved_by_any_call),
        isolated(its_descriptor_is_never_a_standard_one),
        isolated(a_child_has_no_thread_of_ours_until_it_calls_and_then_hears_a_gap),
        isolated(sync_does_not_wait_for_releases_made_after_it),
        isolated(sync_returns_if_the_source_stops_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
