/* Under each choice of sources the cache is either right or off, and then says why. */
#include "rig.h"

static void open_with(const char *sources)
{
    setenv("RELTAP_SOURCES", sources, 1);
    rig_open_anyway((reltap_cache_options){0});
}

static void need_kernel(void)
{
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE,
                                        .flags = RELTAP_SUBSCRIBE_WATCHED,
                                        .callback = (reltap_event_fn)(reltap_function)abort};
    reltap_subscription *subscription;
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_int_equal(reltap_subscribe(rig.session, &options, &subscription), 0);
    assert_int_equal(reltap_get_coverage(subscription, &coverage), 0);
    assert_int_equal(reltap_unsubscribe(subscription), 0);
    if (!(coverage.sources & RELTAP_SOURCE_KERNEL))
        give_up("%s", coverage.reason);
}

static void expect_no_caching(const char *why)
{
    char *memory = map_pages(1);
    uint64_t key = use(memory, page);
    assert_int_equal(use(memory, page), key + 1);
    assert_int_equal(live(), 0);
    reltap_cache_statistics now = statistics();
    assert_false(now.caching);
    assert_contains(now.reason, why);
    assert_contains(rig.log, now.reason);
    const char *warning = strstr(rig.log, "the cache registers every time: ");
    assert_true(warning && !strstr(warning + 1, "the cache registers"));
}

static void expect_caching(void)
{
    assert_true(statistics().caching);
    char *memory = map_pages(1), *block = malloc(LARGE_BLOCK);
    uint64_t key = use(memory, page);
    assert_int_equal(use(block, LARGE_BLOCK), key + 1);
    assert_int_equal(use(memory, page), key);
    assert_int_equal(use(block, LARGE_BLOCK), key + 1);
    free(block);
    assert_int_equal(statistics().regions, 1);
    map_again(memory, 1);
    assert_int_equal(use(memory, page), key + 2);
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
}

static void expect_no_hit_after_inline_calls(void)
{
    char *memory = map_pages(1);
    for (int i = 0; i < 200; i++) {
        uint64_t key = use(memory, page);
        assert_int_equal(use(memory, page), key);
        *memory = 1;
        if (i % 2)
            inline_syscall(SYS_madvise, (long)memory, (long)page, MADV_DONTNEED, 0, 0, 0);
        else
            inline_syscall(SYS_mmap, (long)memory, (long)page, READ_WRITE, ANONYMOUS | MAP_FIXED,
                           -1, 0);
        assert_int_equal(*memory, 0);
        assert_int_equal(use(memory, page), key + 1);
        if (i % 2) { /* a range that has been discarded unseen is not cached until it is unmapped */
            assert_int_equal(use(memory, page), key + 2);
            map_again(memory, 1);
        }
    }
}

static void auto_caches(void)
{
    open_with("auto");
    expect_caching();
}

static void reloc_and_site_cache(void)
{
    open_with("reloc,site");
    expect_caching();
}

static void all_hears_inline_calls_in_a_child_too(void)
{
    open_with("all");
    expect_caching();
    need_kernel();
    expect_no_hit_after_inline_calls();
    in_fork(expect_no_hit_after_inline_calls);
}

static void reloc_and_kernel_cache(void)
{
    open_with("reloc,kernel");
    need_kernel();
    expect_caching();
    expect_no_hit_after_inline_calls();
}

static void a_range_that_the_kernel_cannot_watch_is_not_kept(void)
{
    open_with("reloc,kernel");
    need_kernel();
    char *hole = map_pages(1);
    use(hole, page); /* the cache maps its own memory now, and not in the hole */
    munmap(hole, page);
    uint64_t key = use(hole, page);
    assert_int_equal(use(hole, page), key + 1);
    assert_int_equal(statistics().uncached, 2);
    reltap_statistics process = {.size = sizeof process};
    assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
    assert_int_equal(process.watches, 0);
}

static void reloc_alone_registers_every_time(void)
{
    open_with("reloc");
    expect_no_caching("RELTAP_CACHE_ON_RELOC");
}

static void reloc_alone_caches_on_request(void)
{
    setenv("RELTAP_CACHE_ON_RELOC", "1", 1);
    open_with("reloc");
    expect_caching();
}

static void none_registers_every_time(void)
{
    open_with("none");
    expect_no_caching("RELTAP_SOURCES");
}

static void close_without_deregistering(void)
{
    assert_int_equal(reltap_close(rig.session), 0);
    assert_int_equal(live(), 1);
}

static void with_none_a_child_still_spares_the_parents_regions(void)
{
    open_with("none");
    get(map_pages(1), page, READ);
    in_fork(close_without_deregistering);
}

static void lost_coverage_stops_caching_until_it_is_back(void)
{
    open_with("reloc,site");
    char *memory = map_pages(1);
    assert_int_equal(use(memory, page), 1);
    void *go = load(FIXTURE("cache_go"), RTLD_NOW);
    assert_int_equal(use(memory, page), 2);
    expect_no_caching("Go");
    unload(go);
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
    expect_caching();
}

static void caching_goes_on_when_another_source_takes_over(void)
{
    open_with("auto");
    expect_caching();
    load(FIXTURE("cache_go"), RTLD_NOW);
    need_kernel();
    expect_no_hit_after_inline_calls();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(auto_caches),
        isolated(reloc_and_site_cache),
        isolated(all_hears_inline_calls_in_a_child_too),
        isolated(reloc_and_kernel_cache),
        isolated(a_range_that_the_kernel_cannot_watch_is_not_kept),
        isolated(reloc_alone_registers_every_time),
        isolated(reloc_alone_caches_on_request),
        isolated(none_registers_every_time),
        isolated(with_none_a_child_still_spares_the_parents_regions),
        isolated(lost_coverage_stops_caching_until_it_is_back),
        isolated(caching_goes_on_when_another_source_takes_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
