/* Opening, closing, and calls that are wrong. */
#include "rig.h"

#define assert_refused(call, code, part)       \
    do {                                       \
        assert_int_equal(call, -(code));       \
        assert_contains(reltap_error(), part); \
    } while (0)

static void bad_options_are_refused_by_name(void **state)
{
    rig_open_anyway((reltap_cache_options){0});
    struct {
        reltap_cache_options known;
        uint64_t newer;
    } options = {rig_options((reltap_cache_options){0}), 1};
    reltap_cache *cache = NULL;
    assert_refused(reltap_cache_open(NULL, &options.known, &cache), EINVAL, "reltap_cache_open");
    assert_refused(reltap_cache_open(rig.session, &options.known, NULL), EINVAL, "`cache`");
    assert_refused(reltap_cache_open(rig.session, NULL, &cache), EINVAL, "register_region");
    options.known.size = sizeof options;
    assert_refused(reltap_cache_open(rig.session, &options.known, &cache), E2BIG, "cache_options");
    options.newer = 0;
    options.known.flags = 0x80;
    assert_refused(reltap_cache_open(rig.session, &options.known, &cache), EINVAL, "flags 0x80");
    options.known.flags = 0;
    options.known.alignment = 3 * page;
    assert_refused(reltap_cache_open(rig.session, &options.known, &cache), EINVAL, "power of two");
    assert_null(cache);
    options.known.alignment = 1;
    assert_int_equal(reltap_cache_open(rig.session, &options.known, &cache), 0);
    assert_int_equal(reltap_cache_close(NULL), 0);
}

static void bad_ranges_and_pointers_are_refused(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1);
    const reltap_region *region;
    use(memory, page);
    assert_refused(reltap_cache_get(rig.cache, memory, 0, READ, &region), EINVAL, "length is 0");
    assert_refused(reltap_cache_get(rig.cache, memory + 8, UINT64_MAX, READ, &region), EINVAL,
                   "end of memory");
    assert_refused(reltap_cache_get(rig.cache, (void *)(UINTPTR_MAX - 8), 4, READ, &region), EINVAL,
                   "end of memory");
    assert_refused(reltap_cache_get(rig.cache, memory, 1, READ, NULL), EINVAL, "`region`");
    assert_refused(reltap_cache_get(NULL, memory, 1, READ, &region), EINVAL, "reltap_cache_get");
    assert_refused(reltap_cache_lookup(rig.cache, memory, 1, READ, NULL), EINVAL, "`region`");
    assert_refused(reltap_cache_drain(NULL), EINVAL, "reltap_cache_drain");
    assert_refused(reltap_cache_descriptor(NULL), EINVAL, "reltap_cache_descriptor");
    assert_refused(reltap_cache_flush(NULL), EINVAL, "reltap_cache_flush");
    assert_refused(reltap_cache_get_statistics(rig.cache, NULL), EINVAL, "`statistics`");
    assert_int_equal(statistics().hits, 0);
    assert_int_equal(use(memory, page), 1);
}

static void a_put_without_a_get_is_refused(void **state)
{
    rig_open((reltap_cache_options){0});
    reltap_cache_options options = rig_options((reltap_cache_options){0});
    reltap_cache *other;
    assert_int_equal(reltap_cache_open(rig.session, &options, &other), 0);
    char *memory = map_pages(1);
    const reltap_region *region = get(memory, page, READ);
    assert_refused(reltap_cache_put(other, region), EINVAL, "not one of this cache's");
    assert_refused(reltap_cache_put(rig.cache, NULL), EINVAL, "not one of this cache's");
    put(region);
    assert_refused(reltap_cache_put(rig.cache, region), EINVAL, "not held");
    assert_int_equal(use(memory, page), 1);
}

static void an_older_statistics_struct_is_filled_only_so_far(void **state)
{
    rig_open((reltap_cache_options){0});
    use(map_pages(1), page);
    reltap_cache_statistics now = {.size = offsetof(reltap_cache_statistics, bytes), .bytes = 7};
    assert_int_equal(reltap_cache_get_statistics(rig.cache, &now), 0);
    assert_true(now.regions == 1 && now.bytes == 7);
}

static const reltap_region *held;
static int results[4];

static void call_the_cache(const reltap_event *event, void *data)
{
    const reltap_region *region;
    results[0] = reltap_cache_get(rig.cache, held->address, 1, READ, &region);
    results[1] = reltap_cache_put(rig.cache, held);
    results[2] = reltap_cache_flush(rig.cache);
    results[3] = reltap_cache_close(rig.cache);
}

static void calls_from_a_callback_fail_instead_of_hanging(void **state)
{
    rig_open((reltap_cache_options){0});
    held = get(map_pages(1), page, READ);
    reltap_subscription *subscription = listen_for(RELTAP_EVENT_RELEASE, 1, call_the_cache);
    assert_int_equal(reltap_report_release(rig.session, map_pages(1), page, 0), 0);
    assert_int_equal(reltap_unsubscribe(subscription), 0);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(results[i], -EDEADLK);
}

static void a_cache_that_is_off_registers_every_time(void **state)
{
    rig_open_anyway((reltap_cache_options){.flags = RELTAP_CACHE_OFF});
    char *memory = map_pages(1);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(memory, page), 2);
    assert_int_equal(live(), 0);
    reltap_cache_statistics now = statistics();
    assert_true(!now.caching && now.uncached == 2);
    assert_contains(now.reason, "RELTAP_CACHE_OFF");
    assert_string_equal(rig.log, "");
}

static void round_100_behaves_like_round_1_however_it_is_closed(void **state)
{
    char *memory = map_pages(3);
    for (int round = 0; round < 100; round++) {
        rig_open((reltap_cache_options){0});
        assert_int_equal(use(memory, page), 1);
        assert_int_equal(use(memory, page), 1);
        get(memory + page, page, READ);
        map_again(memory, 2);
        assert_int_equal(use(memory, page), 3);
        get(memory + 2 * page, page, READ);
        if (round % 2) {
            assert_int_equal(reltap_cache_close(rig.cache), 0);
            assert_int_equal(live(), 0);
            reltap_statistics process = {.size = sizeof process};
            assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
            assert_true(process.subscriptions == 0 && process.watches == 0);
        }
        rig_close(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(bad_options_are_refused_by_name),
        rig_test(bad_ranges_and_pointers_are_refused),
        rig_test(a_put_without_a_get_is_refused),
        rig_test(an_older_statistics_struct_is_filled_only_so_far),
        rig_test(calls_from_a_callback_fail_instead_of_hanging),
        rig_test(a_cache_that_is_off_registers_every_time),
        rig_test(round_100_behaves_like_round_1_however_it_is_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
