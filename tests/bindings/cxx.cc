/* <reltap/reltap.hpp>, on real pins. */
#include <reltap/reltap.hpp>
#include <reltap/uring.h>

#include <cstdio>
#include <cstring>
#include <poll.h>
#include <string>
#include <unistd.h>
#include <vector>

#include "ring.h"
extern "C" {
#include "hooks/callees.h"
#include "support/support.h"
}

namespace
{

constexpr size_t length = 1 << 20;

template <class... T>
constexpr bool move_only = ((std::is_nothrow_move_constructible_v<T> &&
                             std::is_nothrow_move_assignable_v<T> &&
                             !std::is_copy_constructible_v<T>)&&...);
static_assert(move_only<reltap::session, reltap::subscription, reltap::backlog, reltap::cache,
                        reltap::region, reltap::hook, reltap::plugin>);

static_assert(reltap::words<void()> == 0);
static_assert(reltap::words<double(float, int, const std::string &, double) noexcept> == 2);
static_assert(reltap::words<std::pair<long, long>(int)> == 1);
static_assert(reltap::words<std::unique_ptr<int>(int)> == reltap::words<triple(int)>);

int open_ring(unsigned slots)
{
    int ring = ring_open(slots);
    if (ring < 0)
        skip_because("io_uring is denied: %s", strerror(-ring));
    return ring;
}

void a_pin_that_nothing_watches_goes_stale(void **)
{
    open_ring(1);
    void *pages = ring_fresh_pages(nullptr, length, 'a');
    assert_int_equal(ring_pin(0, pages, length), 0);
    assert_int_equal(ring_send(0, ring_fresh_pages(pages, length, 'b')), 'a');
}

void sends_fresh_bytes(const reltap::cache &cache)
{
    void *pages = nullptr;
    for (int byte = 'a'; byte < 'e'; byte++) {
        pages = ring_fresh_pages(pages, length, byte);
        assert_null(cache.lookup(pages, length).get());
        for (int i = 0; i < 3; i++)
            assert_int_equal(ring_send(cache.get(pages, length)->key, pages), byte);
    }
    assert_int_equal(cache.statistics().registrations, 4);
    assert_int_equal(cache.statistics().hits, 8);
}

void a_cache_with_lambdas_never_does(void **)
{
    open_ring(8);
    unsigned pinned = 0, unpinned = 0;
    {
        reltap::cache cache(
            reltap::session(), /* which the cache keeps open */
            [&](reltap_region &region) noexcept {
                return ring_pin(region.key = pinned++, region.address, region.length);
            },
            [&](const reltap_region &region) noexcept {
                unpinned += ring_pin(region.key, nullptr, 0) == 0;
            });
        const reltap::cache moved = std::move(cache);
        sends_fresh_bytes(moved);
    }
    assert_int_equal(unpinned, 4);
}

void nor_does_one_with_the_io_uring_registrar(void **)
{
    reltap_uring *uring = nullptr;
    assert_int_equal(reltap_uring_open_descriptor(open_ring(0), nullptr, &uring), 0);
    reltap_cache_options options{};
    options.register_region = reltap_uring_register;
    options.deregister_region = reltap_uring_deregister;
    options.data = uring;
    sends_fresh_bytes(reltap::cache(reltap::session(), options));
    assert_int_equal(reltap_uring_close(uring), 0);
}

void a_region_is_held_until_its_last_owner_goes(void **)
{
    int live = 0;
    const reltap::cache cache(
        reltap::session(), [&](reltap_region &) noexcept { return ++live, 0; },
        [&](const reltap_region &) noexcept { live--; });
    std::vector<reltap::region> held;
    held.push_back(cache.get(ring_fresh_pages(nullptr, length, 0), length));
    held.resize(100);
    cache.flush();
    assert_int_equal(live, 1);
    held.clear();
    assert_int_equal(live, 0);
}

void a_failure_throws_with_its_errno_and_message(void **)
{
    const reltap::session session;
    std::string message;
    try {
        const reltap::plugin plugin(session, "no-such-plugin");
    } catch (const reltap::error &error) {
        assert_true(error.code() == std::errc::no_such_file_or_directory);
        message = error.what();
    }
    assert_contains(message.c_str(), "no-such-plugin");
}

void a_callback_and_a_backlog_hear_a_release(void **)
{
    const reltap::session session;
    void *pages = ring_fresh_pages(nullptr, length, 0);
    auto heard = std::make_shared<std::atomic<uint64_t>>();
    reltap::subscription subscription(
        session, RELTAP_EVENT_RELEASE,
        [heard](const reltap_event &event) noexcept { *heard += event.length; },
        RELTAP_SUBSCRIBE_WATCHED);
    reltap::backlog backlog(session);
    assert_true(backlog.coverage().cacheable);
    assert_true(subscription.watch(pages, length) && backlog.watch(pages, length));
    assert_false(backlog.watch(ring_shared_pages(length), length));
    ring_fresh_pages(pages, length, 0);
    assert_int_equal(*heard, length);
    subscription = {};
    assert_int_equal(heard.use_count(), 1);

    pollfd wanted = {backlog.descriptor(), POLLIN, 0};
    assert_true(poll(&wanted, 1, 0) == 1 && backlog.overlaps(pages, 1));
    backlog.drain([&](void *, uint64_t bytes) noexcept { *heard -= bytes; });
    assert_int_equal(*heard, 0);
}

void a_hook_counts_its_own_words(void **)
{
    const reltap::session session;
    long more = 5;
    auto on_struct = reltap::add_hook<decltype(triple_of)>(
        session, "triple_of", [&](auto next, long x) { return next(x + more); });
    auto on_reals = reltap::add_hook<decltype(weigh_mixed)>(
        session, "weigh_mixed", [](auto next, auto... all) { return next(all...) / 2; });
    auto on_many = reltap::add_hook<decltype(record)>(
        session, "record", [](auto next, auto... all) { return next((all + 1)...); });
    assert_int_equal(triple_of(1).c, 6);
    assert_true(weigh_mixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 1) == 1987654321 / 2.0);
    record(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
    assert_int_equal(recorded[15], 17);
    on_struct.reset();
    assert_int_equal(triple_of(1).c, 1);
}

decltype(spread) *next_spread;

triple on_spread(triple base, long double step, long count)
{
    return next_spread(base, step, 2 * count);
}

void a_hook_may_have_the_exact_signature(void **)
{
    auto hook = reltap::add_hook(reltap::session(), "spread", on_spread, next_spread);
    assert_int_equal(spread({1, 2, 3}, 1, 2).c, 7);
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_pin_that_nothing_watches_goes_stale),
        cmocka_unit_test(a_cache_with_lambdas_never_does),
        cmocka_unit_test(nor_does_one_with_the_io_uring_registrar),
        cmocka_unit_test(a_region_is_held_until_its_last_owner_goes),
        cmocka_unit_test(a_failure_throws_with_its_errno_and_message),
        cmocka_unit_test(a_callback_and_a_backlog_hear_a_release),
        cmocka_unit_test(a_hook_counts_its_own_words),
        cmocka_unit_test(a_hook_may_have_the_exact_signature),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
