/* Eviction: for a limit, and for a registration that fails. */
#include "rig.h"

static unsigned long room;

static int refuse_when_full(const reltap_region *region)
{
    return live() < room ? 0 : -ENOMEM;
}

static void the_count_limit_evicts_exactly_the_least_recently_used(void **state)
{
    enum { LIMIT = 40, BUFFERS = 60, STEPS = 5000 };
    rig_open((reltap_cache_options){.max_regions = LIMIT});
    rig.on_register = refuse_when_full;
    room = LIMIT;
    char *memory = map_pages(BUFFERS);
    unsigned last_use[BUFFERS] = {0}, seed = 1;
    for (unsigned step = 1; step <= STEPS; step++) {
        unsigned chosen = rand_r(&seed) % BUFFERS, newer = 0;
        for (unsigned other = 0; other < BUFFERS; other++)
            newer += last_use[other] > last_use[chosen];
        unsigned long before = rig.registered;
        use(memory + chosen * page, page);
        assert_int_equal(rig.registered == before, last_use[chosen] && newer < LIMIT);
        last_use[chosen] = step;
    }
    reltap_cache_statistics now = statistics();
    assert_true(now.failures == 0 && now.regions == LIMIT && now.evictions == now.misses - LIMIT);
    assert_int_equal(now.hits + now.misses, STEPS);
}

static void the_byte_limit_evicts_as_many_as_it_takes(void **state)
{
    rig_open((reltap_cache_options){.max_bytes = 4 * page});
    char *memory = map_pages(16);
    for (size_t i = 0; i < 4; i++)
        use(memory + i * page, page);
    use(memory, page);
    use(memory + 8 * page, 3 * page);
    assert_int_equal(live(), 2);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(statistics().bytes, 4 * page);
}

static void merging_stops_at_the_byte_limit(void **state)
{
    rig_open((reltap_cache_options){.max_bytes = 4 * page});
    char *memory = map_pages(32);
    for (size_t i = 0; i < 30; i++) {
        const reltap_region *region = get(memory + i * page, 2 * page, READ);
        assert_in_range(region->length, 2 * page, 4 * page);
        put(region);
    }
    assert_int_equal(live(), 1);
}

static void held_regions_exceed_a_limit_only_until_they_are_put(void **state)
{
    rig_open((reltap_cache_options){.max_regions = 1, .max_bytes = 2 * page});
    char *memory = map_pages(8);
    use(memory, page);
    const reltap_region *first = get(memory, page, READ), *second = get(memory + page, page, READ);
    assert_int_equal(live(), 2);
    assert_int_equal(use(memory, page), 1);
    put(first);
    assert_int_equal(live(), 1);
    put(second);
    assert_int_equal(use(memory + page, page), 2);
    use(memory + 4 * page, 3 * page);
    assert_int_equal(live(), 0);
}

static void a_failed_registration_evicts_the_oldest_and_retries(void **state)
{
    rig_open((reltap_cache_options){0});
    rig.on_register = refuse_when_full;
    room = 3;
    char *memory = map_pages(4);
    for (size_t i = 0; i < 3; i++)
        use(memory + i * page, page);
    use(memory, page);
    reltap_set_error(0, "an earlier failure");
    assert_int_equal(use(memory + 3 * page, page), 4);
    assert_string_equal(reltap_error(), "an earlier failure");
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(memory + 2 * page, page), 3);
    reltap_cache_statistics now = statistics();
    assert_true(now.failures == 1 && now.evictions == 1);
}

static void a_lasting_shortage_fails_after_few_tries_and_spares_holders(void **state)
{
    enum { REGIONS = 1000 };
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(REGIONS + 1);
    const reltap_region *held = get(memory, page, READ), *region = NULL;
    for (size_t i = 1; i < REGIONS; i++)
        use(memory + i * page, page);
    rig.on_register = refuse_when_full;
    room = 0;
    char *last = memory + REGIONS * page;
    assert_int_equal(reltap_cache_get(rig.cache, last, page, READ, &region), -ENOMEM);
    assert_contains(reltap_error(), strerror(ENOMEM));
    assert_null(region);
    assert_int_equal(live(), 1);
    assert_int_equal(statistics().regions, 1);
    assert_in_range(statistics().failures, 2, 15);
    put(held);
    room = 2;
    assert_int_equal(use(last, page), use(last, page));
}

static int refuse_the_address(const reltap_region *region)
{
    return -EFAULT;
}

static void an_error_that_eviction_cannot_mend_evicts_nothing(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(2);
    use(memory, page);
    rig.on_register = refuse_the_address;
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, memory + page, 1, READ, &region), -EFAULT);
    assert_int_equal(rig.calls, 2);
    assert_int_equal(use(memory, page), 1);
}

static atomic_int deregistering, may_finish;

static void stall(const reltap_region *region)
{
    deregistering = true;
    await(&may_finish, 1);
}

static void *flush(void *unused)
{
    reltap_cache_flush(rig.cache);
    return NULL;
}

static void a_shortage_waits_for_another_threads_deregistration_but_not_for_ever(void **state)
{
    rig_open((reltap_cache_options){0});
    rig.on_register = refuse_when_full;
    rig.on_deregister = stall;
    room = 1;
    char *memory = map_pages(1);
    use(memory, page);
    pthread_t thread = spawn(flush, NULL);
    await(&deregistering, 1);
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, memory, page, READ, &region), -ENOMEM);
    assert_true(statistics().failures > 10);
    may_finish = true;
    join(thread);
    assert_int_equal(use(memory, page), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_count_limit_evicts_exactly_the_least_recently_used),
        rig_test(the_byte_limit_evicts_as_many_as_it_takes),
        rig_test(merging_stops_at_the_byte_limit),
        rig_test(held_regions_exceed_a_limit_only_until_they_are_put),
        rig_test(a_failed_registration_evicts_the_oldest_and_retries),
        rig_test(a_lasting_shortage_fails_after_few_tries_and_spares_holders),
        rig_test(an_error_that_eviction_cannot_mend_evicts_nothing),
        rig_test(a_shortage_waits_for_another_threads_deregistration_but_not_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
