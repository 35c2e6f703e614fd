/* Deferring releases to a safe thread, and the trust in coverage that goes with it. */
#include "base/trust.h"
#include "harness/process.h"

#include <fcntl.h>
#include <poll.h>
#include <reltap/reltap.h>
#include <sys/resource.h>

#define GRAIN UINT64_C(4096)
#define BASE (UINT64_C(1) << 46)

static reltap_backlog *backlog;
static struct drained {
    uint64_t calls, bytes, lowest;
} drained;

static int open_backlog(void **state)
{
    return reltap_backlog_open(&backlog);
}

static int close_backlog(void **state)
{
    return reltap_backlog_close(backlog);
}

static void add(uint64_t address, uint64_t length)
{
    reltap_backlog_add(backlog, (void *)address, length);
}

static int overlaps(uint64_t address, uint64_t length)
{
    return reltap_backlog_overlaps(backlog, (void *)address, length);
}

static void count(void *address, uint64_t length, void *data)
{
    assert_int_equal(reltap_backlog_overlaps(backlog, address, length), 1);
    drained.calls++;
    drained.bytes += length;
    if ((uintptr_t)address < drained.lowest)
        drained.lowest = (uintptr_t)address;
}

static int drain(void)
{
    drained = (struct drained){.lowest = UINT64_MAX};
    return reltap_backlog_drain(backlog, count, NULL);
}

static bool is_readable(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) == 1;
}

static void a_range_of_any_size_comes_back_exactly(void **state)
{
    for (uint64_t length = GRAIN; length < BASE; length *= 2) {
        for (uint64_t size = length; size <= length + GRAIN; size += GRAIN) {
            add(BASE + 1, size - 2);
            assert_true(overlaps(BASE, 1) && overlaps(BASE + size - 1, UINT64_MAX));
            assert_false(overlaps(0, BASE) || overlaps(BASE + size, 1) || overlaps(BASE + 1, 0));
            assert_int_equal(drain(), 0);
            assert_true(drained.lowest == BASE && drained.bytes == size);
            assert_false(overlaps(0, UINT64_MAX));
        }
    }
}

static void repeated_overlapping_and_adjoining_ranges_share_a_place(void **state)
{
    for (uint64_t i = 0; i < 5000; i++) {
        add(BASE, GRAIN);
        add(2 * BASE - i * GRAIN, (i + 1) * GRAIN);
        add(3 * BASE + i * GRAIN, GRAIN);
    }
    assert_int_equal(drain(), 0);
    assert_true(drained.calls == 3 && drained.bytes == 10001 * GRAIN);
}

static void the_513th_separate_range_means_everything(void **state)
{
    for (uint64_t i = 0; i < 512; i++)
        add(BASE + 2 * i * GRAIN, GRAIN);
    assert_false(overlaps(BASE + GRAIN, GRAIN));
    add(2 * BASE, GRAIN);
    assert_true(overlaps(BASE + GRAIN, GRAIN));
    assert_int_equal(drain(), RELTAP_BACKLOG_OVERFLOWED);
    assert_int_equal(drained.lowest, 0);
    assert_false(overlaps(0, UINT64_MAX));

    add(0, UINT64_MAX);
    assert_int_equal(drain(), 0);
    assert_true(drained.calls == 1 && drained.lowest == 0 && drained.bytes > BASE << 10);
}

static void release_it_again(void *address, uint64_t length, void *data)
{
    reltap_backlog_add(backlog, address, length);
}

static void a_range_added_again_while_it_is_acted_on_stays_pending(void **state)
{
    int descriptor = reltap_backlog_descriptor(backlog);
    add(BASE, GRAIN);
    assert_int_equal(reltap_backlog_drain(backlog, release_it_again, NULL), 0);
    assert_true(overlaps(BASE, 1) && is_readable(descriptor));
    drain();
    assert_int_equal(drained.calls, 1);
}

static void the_descriptor_is_readable_until_a_drain(void **state)
{
    add(BASE, GRAIN);
    int descriptor = reltap_backlog_descriptor(backlog);
    assert_int_equal(reltap_backlog_descriptor(backlog), descriptor);
    assert_int_equal(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
    for (int round = 0; round < 3; round++) {
        assert_true(is_readable(descriptor));
        drain();
        assert_false(is_readable(descriptor));
        add(BASE, GRAIN);
    }
}

static void ask_with_few_descriptors(void *unused)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    close(STDIN_FILENO);
    for (rlim_t most = 0; most <= 3 && !EMULATED; most++) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, limit.rlim_max});
        assert_int_equal(reltap_backlog_descriptor(backlog), -EMFILE);
        assert_contains(reltap_error(), strerror(EMFILE));
    }
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_true(reltap_backlog_descriptor(backlog) > STDERR_FILENO);
    assert_int_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
}

static void the_descriptor_is_never_a_standard_one(void **state)
{
    in_child(ask_with_few_descriptors, NULL, PATIENCE_SECONDS);
}

static void drain_as_child(void *unused)
{
    int descriptor = reltap_backlog_descriptor(backlog);
    assert_true(is_readable(descriptor));
    drain();
    assert_int_equal(drained.calls, 2);
    assert_false(is_readable(descriptor));
    add(BASE, GRAIN);
    assert_true(is_readable(descriptor));
}

static void fork_once(void *address, uint64_t length, void *data)
{
    if ((uintptr_t)address == BASE)
        in_child(drain_as_child, NULL, PATIENCE_SECONDS);
}

static void a_child_finishes_an_interrupted_drain_and_shares_no_descriptor(void **state)
{
    int descriptor = reltap_backlog_descriptor(backlog);
    add(BASE, GRAIN);
    add(2 * BASE, GRAIN);
    in_child(drain_as_child, NULL, PATIENCE_SECONDS);
    assert_true(is_readable(descriptor));
    assert_int_equal(reltap_backlog_drain(backlog, fork_once, NULL), 0);
    assert_false(is_readable(descriptor));
}

enum { ADDERS = 2, ROUNDS = 200000 };
static atomic_int cached[ADDERS], finished;

static void forget(void *address, uint64_t length, void *data)
{
    for (uint64_t i = 0; i < ADDERS; i++)
        if (BASE + i * GRAIN - (uintptr_t)address < length)
            cached[i] = false;
}

static void *cache_and_release(void *number)
{
    uintptr_t i = (uintptr_t)number, stale = 0;
    for (int round = 0; round < ROUNDS; round++) {
        cached[i] = true;
        add(BASE + i * GRAIN, GRAIN);
        stale += !overlaps(BASE + i * GRAIN, 1) && cached[i];
    }
    finished++;
    return (void *)stale;
}

static void a_range_is_pending_until_it_has_been_acted_on(void **state)
{
    pthread_t threads[ADDERS];
    for (uintptr_t i = 0; i < ADDERS; i++)
        threads[i] = spawn(cache_and_release, (void *)i);
    while (finished < ADDERS)
        reltap_backlog_drain(backlog, forget, NULL);
    for (size_t i = 0; i < ADDERS; i++)
        assert_null(join(threads[i]));
}

static struct trust trust;
static int losses_while_asking;

static int answer_cacheable(reltap_subscription *subscription, reltap_coverage *coverage)
{
    if (losses_while_asking-- > 0)
        trust_doubt(&trust);
    coverage->cacheable = 1;
    return 0;
}

static void an_answer_never_vouches_across_a_loss(void **state)
{
    reltap_coverage answer;
    losses_while_asking = 4;
    assert_false(trust_renew(&trust, answer_cacheable, reltap_error, NULL, &answer));
    assert_true(trust_in_doubt(&trust) && !trust_holds(&trust));
    assert_true(trust_renew(&trust, answer_cacheable, reltap_error, NULL, &answer));
    assert_true(trust_holds(&trust));

    trust_doubt(&trust);
    assert_true(trust_renew(&trust, reltap_get_coverage, reltap_error, NULL, &answer));
    assert_false(trust_in_doubt(&trust) || trust_holds(&trust));
    assert_contains(answer.reason, "NULL");
}

#define backlog_test(name) cmocka_unit_test_setup_teardown(name, open_backlog, close_backlog)

int main(void)
{
    const struct CMUnitTest tests[] = {
        backlog_test(a_range_of_any_size_comes_back_exactly),
        backlog_test(repeated_overlapping_and_adjoining_ranges_share_a_place),
        backlog_test(the_513th_separate_range_means_everything),
        backlog_test(a_range_added_again_while_it_is_acted_on_stays_pending),
        backlog_test(the_descriptor_is_readable_until_a_drain),
        backlog_test(the_descriptor_is_never_a_standard_one),
        backlog_test(a_child_finishes_an_interrupted_drain_and_shares_no_descriptor),
        backlog_test(a_range_is_pending_until_it_has_been_acted_on),
        cmocka_unit_test(an_answer_never_vouches_across_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
