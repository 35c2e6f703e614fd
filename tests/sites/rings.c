/* io_uring starts the kernel source only when it may discard pages. */
#include "harness/listener.h"
#include "monitor/denial.h"

#include <liburing.h>
#include <sys/resource.h>

static struct listener *listener;
static struct io_uring ring;

static void open_ring(unsigned entries, unsigned flags)
{
    if (io_uring_queue_init(entries, &ring, flags))
        give_up("io_uring is not available");
}

static void start(void)
{
    listener =
        listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, RELTAP_SUBSCRIBE_WATCHED);
}

static void submit(void)
{
    struct io_uring_cqe *completion;
    assert_true(io_uring_submit(&ring) > 0);
    assert_int_equal(io_uring_wait_cqe(&ring, &completion), 0);
    assert_int_equal(completion->res, 0);
    io_uring_cqe_seen(&ring, completion);
}

static void submit_others(int count)
{
    for (int i = 0; i < count; i++) {
        io_uring_prep_nop(io_uring_get_sqe(&ring));
        submit();
    }
}

static bool kernel_is_needed(void)
{
    return coverage_of(listener->subscription).needed & RELTAP_WAY_INLINE;
}

/* The first is a gap. Asking for coverage, as that tells a subscriber to, starts the kernel source.
 */
static void assert_discards_are_heard(void)
{
    for (int round = 0; round < 2; round++) {
        char *address = watched_pages(listener, 1);
        listener->count = 0;
        io_uring_prep_madvise(io_uring_get_sqe(&ring), address, (off_t)page, MADV_DONTNEED);
        submit();
        assert_ok(reltap_sync(session()));
        assert_true(releases_of(listener, address) > 0);
        assert_true(kernel_is_needed());
        if (!have_userfaultfd()) {
            assert_false(coverage_of(listener->subscription).cacheable);
            return;
        }
    }
}

static void *idle(void *stop)
{
    await(stop, 1);
    return NULL;
}

/* Another thread keeps some of liburing's own calls from being redirected. */
static void other_requests_start_no_thread(void)
{
    atomic_int stop = 0;
    pthread_t thread = spawn(idle, &stop);
    open_ring(8, 0);
    start();
    for (unsigned entries = 1; entries <= 256; entries *= 16) {
        submit_others(20);
        io_uring_queue_exit(&ring);
        open_ring(entries, 0);
    }
    assert_false(kernel_is_needed());
    assert_false(coverage_of(listener->subscription).sources & RELTAP_SOURCE_KERNEL);
    assert_int_equal(listener->count, 0);
    stop = 1;
    join(thread);
}

static void a_madvise_is_noticed_on_a_ring_that_came_first(void)
{
    open_ring(8, 0);
    start();
    submit_others(11);
    assert_discards_are_heard();
}

static void on_a_ring_that_has_the_descriptor_of_an_earlier_one(void)
{
    start();
    open_ring(8, 0);
    submit_others(1);
    io_uring_queue_exit(&ring);
    open_ring(256, 0);
    submit_others(100);
    assert_discards_are_heard();
}

static void or_has_been_given_it_by_dup(void)
{
    start();
    open_ring(8, 0);
    struct io_uring later = ring;
    open_ring(8, 0);
    submit_others(1);
    later.enter_ring_fd = later.ring_fd = dup2(later.ring_fd, ring.ring_fd);
    ring = later;
    assert_discards_are_heard();
}

static void a_new_ring_is_found_without_reading_the_mappings(void)
{
    start();
    open_ring(8, 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}), 0);
    submit_others(1);
    assert_int_equal(listener->count, 0);
}

static void submit_out_of_order(unsigned flags)
{
    enum { ENTRIES = 64, PLACE = 41 };
    start();
    open_ring(ENTRIES, flags);
    if (!ring.sq.array)
        give_up("this liburing uses no array of indexes");
    submit_others(3);
    char *address = watched_pages(listener, 1);
    size_t size = flags ? 2 : 1;
    io_uring_prep_madvise(&ring.sq.sqes[PLACE * size], address, (off_t)page, MADV_DONTNEED);
    ring.sq.array[3] = PLACE;
    __atomic_store_n(ring.sq.ktail, 4, __ATOMIC_RELEASE);
    *address = 1;
    assert_int_equal(syscall(__NR_io_uring_enter, ring.ring_fd, 1, 1, IORING_ENTER_GETEVENTS, 0, 0),
                     1);
    assert_int_equal(*address, 0);
    assert_true(releases_of(listener, address) > 0);
}

static void when_submitted_out_of_order_and_without_liburing(void)
{
    submit_out_of_order(0);
}

static void on_a_ring_with_large_entries(void)
{
    enum { LARGE_REQUESTS = 1 << 10, LARGE_COMPLETIONS = 1 << 11 };
    submit_out_of_order(LARGE_REQUESTS | LARGE_COMPLETIONS);
}

static void a_polled_ring_is_evidence(void)
{
    start();
    open_ring(8, IORING_SETUP_SQPOLL);
    assert_true(heard(listener, RELTAP_EVENT_COVERAGE_LOST, NULL) > 0);
    assert_true(kernel_is_needed());
}

static void also_if_it_came_first(void)
{
    open_ring(8, IORING_SETUP_SQPOLL);
    start();
    assert_true(kernel_is_needed());
    if (have_userfaultfd())
        assert_discards_are_heard();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(other_requests_start_no_thread),
        isolated(a_madvise_is_noticed_on_a_ring_that_came_first),
        isolated(on_a_ring_that_has_the_descriptor_of_an_earlier_one),
        isolated(or_has_been_given_it_by_dup),
        isolated(a_new_ring_is_found_without_reading_the_mappings),
        isolated(when_submitted_out_of_order_and_without_liburing),
        isolated(on_a_ring_with_large_entries),
        isolated(a_polled_ring_is_evidence),
        isolated(also_if_it_came_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
