/* Hits, lookups, alignment, and forgetting on request. */
#include "rig.h"

static void any_part_of_a_region_is_a_hit(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(5);
    const reltap_region *region = get(memory + page + 10, 2 * page, READ);
    assert_region(region, memory + page, 3, READ);
    put(region);
    assert_int_equal(use(memory + page, 3 * page), 1);
    assert_int_equal(use(memory + 2 * page + 7, 1), 1);
    assert_int_equal(use(memory + 4 * page - 1, 1), 1);
    assert_int_equal(use(memory + 4 * page, 1), 2);
    assert_int_equal(use(memory + page - 1, 1), 3);
    reltap_cache_statistics now = statistics();
    assert_true(now.hits == 3 && now.misses == 3 && now.registrations == 3 && now.merges == 0);
    assert_true(now.regions == 3 && now.bytes == 5 * page && now.uncached == 0);
    assert_string_equal(now.reason, "");
}

static void *put_on_thread(void *region)
{
    put(region);
    return NULL;
}

static void holds_are_counted_and_any_thread_may_put(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1);
    const reltap_region *region = get(memory, 1, READ);
    assert_ptr_equal(get(memory, page, READ), region);
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
    put(region);
    assert_int_equal(live(), 1);
    pthread_t thread = spawn(put_on_thread, (void *)region);
    join(thread);
    assert_int_equal(live(), 0);
}

static void a_lookup_hits_as_a_get_does_and_never_registers(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(2);
    const reltap_region *region = NULL;
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, 1, READ, &region), -ENOENT);
    use(memory, page);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, 1, WRITE, &region), -ENOENT);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, page + 1, READ, &region), -ENOENT);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, 0, READ, &region), -EINVAL);
    assert_null(region);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory + 9, 9, READ, &region), 0);
    const reltap_region *held = region;
    map_again(memory, 1);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, 1, READ, &region), -ENOENT);
    assert_int_equal(live(), 1);
    put(held);
    reltap_cache_statistics now = statistics();
    assert_true(rig.calls == 1 && now.hits == 1 && now.misses == 1 && now.regions == 0);
}

static void regions_keep_to_the_alignment(void **state)
{
    enum { BLOCK = 8 };
    rig_open((reltap_cache_options){.alignment = BLOCK * page});
    char *memory = map_pages(4 * BLOCK);
    memory += -(uintptr_t)memory % (BLOCK * page);
    const reltap_region *region = get(memory + 3 * page + 1, 1, READ);
    assert_region(region, memory, BLOCK, READ);
    put(region);
    assert_int_equal(use(memory, BLOCK * page), 1);
    region = get(memory + BLOCK * page - 1, 2, READ);
    assert_region(region, memory, 2 * BLOCK, READ);
    put(region);
    map_again(memory + (2 * BLOCK - 1) * page, 1);
    assert_int_equal(use(memory, 1), 3);
}

static void invalidate_forgets_what_overlaps_and_flush_the_rest(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(4);
    for (size_t i = 0; i < 4; i++)
        use(memory + i * page, page);
    assert_int_equal(reltap_cache_invalidate(rig.cache, memory + 5, 0), 0);
    assert_int_equal(reltap_cache_invalidate(rig.cache, memory + 2 * page - 1, 2), 0);
    assert_int_equal(live(), 2);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(memory + 3 * page, page), 4);
    assert_int_equal(use(memory + page, page), 5);
    assert_int_equal(reltap_cache_invalidate(rig.cache, memory + 3 * page, UINT64_MAX), 0);
    assert_int_equal(live(), 2);
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
    assert_int_equal(live(), 0);
    reltap_cache_statistics now = statistics();
    assert_true(now.invalidations == 5 && now.deregistrations == 5 && now.hits == 2);
    assert_true(now.regions == 0 && now.bytes == 0);
    reltap_statistics process = {.size = sizeof process};
    assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
    assert_int_equal(process.watches, 0);
}

static void large_regions_are_found_from_every_part(void **state)
{
    enum { PARTS = 997 };
    rig_open((reltap_cache_options){0});
    size_t limit = (size_t)1 << (EMULATED ? 31 : 40); /* an emulator keeps a record of each page */
    for (size_t length = 3 * page; length < limit; length = 7 * length + page) {
        char *memory = mmap(NULL, length + 2 * page, PROT_NONE, ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            break;
        char *start = memory + page;
        uint64_t key = use(start, length);
        for (size_t part = 0; part <= PARTS; part++)
            assert_int_equal(use(start + (length - 1) * part / PARTS, 1), key);
        assert_int_equal(use(start - 1, 1), key + 1);
        assert_int_equal(use(start + length, 1), key + 2);
        assert_int_equal(reltap_cache_invalidate(rig.cache, start + length / 2, 1), 0);
        assert_int_equal(use(start + length / 3, 1), key + 3);
        munmap(memory, length + 2 * page);
        assert_int_equal(statistics().regions, 0);
    }
    assert_true(rig.registered >= 16);
}

/* Kilobytes of memory that caching these takes, where they lie in groups that are `apart`. */
static size_t memory_for(size_t regions, size_t group, size_t apart)
{
    size_t length = regions / group * apart;
    char *space =
        EMULATED ? MAP_FAILED : mmap(NULL, length, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED)
        skip_because("there is too little address space");
    size_t before = resident_kib();
    for (size_t i = 0; i < regions; i++)
        use(space + i / group * apart + i % group * 2 * page, page);
    return resident_kib() - before;
}

static int pin_nothing(reltap_region *region, void *data)
{
    return 0;
}

static void unpin_nothing(const reltap_region *region, void *data)
{
}

static void scattered_regions_take_about_the_memory_of_dense_ones(void **state)
{
    enum { REGIONS = 40000 };
    rig_open(
        (reltap_cache_options){.register_region = pin_nothing, .deregister_region = unpin_nothing});
    size_t dense = memory_for(REGIONS, 1, 2 * page);
    assert_in_range(memory_for(REGIONS, 1, 1024 * page), 0, 5 * dense);
    assert_in_range(memory_for(REGIONS, 2, 1024 * page), 0, 8 * dense);
    assert_int_equal(statistics().regions, 3 * REGIONS);
}

static char *with_tag(char *memory, uintptr_t tag)
{
    return (char *)((uintptr_t)memory | tag << 56);
}

#if defined(__aarch64__)
static void a_tagged_pointer_is_never_stale(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1), *tagged = with_tag(memory, 0xa2);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(tagged, page), 2);
    assert_int_equal(use(tagged + 1, 1), 2);
    assert_int_equal(use(memory, page), 1);
    map_again(memory, 1);
    assert_int_equal(use(tagged, page), 3);
    assert_int_equal(reltap_cache_invalidate(rig.cache, with_tag(memory, 7), 1), 0);
    assert_int_equal(live(), 0);
    assert_int_equal(use(tagged, page), 4);
    assert_int_equal(reltap_report_release(rig.session, with_tag(memory, 9), page, 0), 0);
    assert_int_equal(use(tagged, page), 5);
}
#elif defined(__x86_64__)
static void a_tagged_pointer_is_never_stale(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1), *tagged = with_tag(memory, 0x2a);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(tagged, page), 2);
    assert_int_equal(use(tagged, page), 3);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(statistics().uncached, 2);
}
#endif

static void millions_of_holds_do_not_overflow_a_region(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1);
    const reltap_region *first = get(memory, page, READ), *region = first;
    unsigned long holds = 0;
    for (; region == first && holds < 1UL << 25; holds++)
        reltap_cache_get(rig.cache, memory, page, READ, &region);
    assert_int_equal(region->key, 2);
    put(region);
    while (--holds)
        reltap_cache_put(rig.cache, first);
    assert_int_equal(live(), 2);
    put(first);
    assert_int_equal(live(), 1);
}

static atomic_int registering, may_finish;

static int stall_the_first(const reltap_region *region)
{
    if (!atomic_exchange(&registering, true))
        await(&may_finish, 1);
    return 0;
}

static void *use_page(void *memory)
{
    use(memory, page);
    pthread_testcancel();
    return NULL;
}

static void a_slow_registration_blocks_nobody_and_is_kept_even_if_cancelled(void **state)
{
    rig_open((reltap_cache_options){0});
    rig.on_register = stall_the_first;
    char *memory = map_pages(1);
    pthread_t thread = spawn(use_page, memory);
    await(&registering, 1);
    assert_int_equal(use(memory, page), 1);
    pthread_cancel(thread);
    may_finish = true;
    join(thread);
    assert_int_equal(use(memory, page), 2);
    assert_int_equal(live(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(any_part_of_a_region_is_a_hit),
        rig_test(holds_are_counted_and_any_thread_may_put),
        rig_test(a_lookup_hits_as_a_get_does_and_never_registers),
        rig_test(regions_keep_to_the_alignment),
        rig_test(invalidate_forgets_what_overlaps_and_flush_the_rest),
        rig_test(scattered_regions_take_about_the_memory_of_dense_ones),
        rig_test(large_regions_are_found_from_every_part),
        rig_test(a_tagged_pointer_is_never_stale),
        rig_test(millions_of_holds_do_not_overflow_a_region),
        rig_test(a_slow_registration_blocks_nobody_and_is_kept_even_if_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
