/* The cache under resource limits, and in a program that ends without closing it. */
#include "rig.h"

#include <sys/resource.h>

static struct rlimit set_limit(int resource, rlim_t value)
{
    struct rlimit before;
    assert_int_equal(getrlimit(resource, &before), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){value, before.rlim_max}), 0);
    return before;
}

static int pin_nothing(reltap_region *region, void *data)
{
    region->key = ++rig.registered;
    return 0;
}

static void unpin_nothing(const reltap_region *region, void *data)
{
    rig.deregistered++;
}

/* Each round leaves one more page of address space, so another of the cache's mappings fails. */
static void with_no_address_space_a_get_fails_with_the_cause_or_is_right(void)
{
    enum { BUFFERS = 400, STRIDE = 300 };
    if (EMULATED)
        give_up("qemu-user ignores RLIMIT_AS");
    char *memory = mmap(NULL, page * STRIDE * BUFFERS, PROT_NONE, ANONYMOUS, -1, 0);
    unsigned refused = 0, uncached = 0;
    for (size_t room = 0; room < 200; room++) {
        rig_open((reltap_cache_options){.register_region = pin_nothing,
                                        .deregister_region = unpin_nothing});
        struct rlimit before = set_limit(RLIMIT_AS, mapped_kib() * KIB + room * page);
        for (size_t i = 0; i < BUFFERS; i++) {
            char *buffer = memory + i * STRIDE * page;
            const reltap_region *region;
            int result = reltap_cache_get(rig.cache, buffer, 1, READ, &region);
            if (result == 0) {
                put(region);
                continue;
            }
            assert_int_equal(result, -ENOMEM);
            assert_contains(reltap_error(), "no memory");
            refused++;
        }
        setrlimit(RLIMIT_AS, &before);
        uncached += statistics().uncached;
        assert_int_equal(madvise(memory, page * STRIDE * BUFFERS, MADV_DONTNEED), 0);
        assert_int_equal(statistics().regions, 0);
        assert_int_equal(use(memory, 1), use(memory, 1));
        rig_close(NULL);
    }
    assert_true(refused && uncached);
}

static void expect_no_drain_thread(int code)
{
    reltap_cache_options options =
        rig_options((reltap_cache_options){.flags = RELTAP_CACHE_DRAIN_THREAD});
    reltap_cache *cache = NULL;
    assert_int_equal(reltap_cache_open(rig.session, &options, &cache), -code);
    assert_contains(reltap_error(), strerror(code));
    assert_null(cache);
    reltap_statistics process = {.size = sizeof process};
    assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
    assert_int_equal(process.subscriptions, 1);
}

static void with_no_descriptor_left_the_cache_still_works(void)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(1);
    set_limit(RLIMIT_NOFILE, 0);
    assert_int_equal(reltap_cache_descriptor(rig.cache), -EMFILE);
    expect_no_drain_thread(EMFILE);
    uint64_t key = use(memory, page);
    map_again(memory, 1);
    assert_true(use(memory, page) != key);
}

static void with_no_thread_left_only_the_drain_thread_is_refused(void)
{
    enum { NOBODY = 65534 };
    rig_open((reltap_cache_options){0});
    assert_true(getuid() != 0 || setuid(NOBODY) == 0); /* the limit does not bind root */
    set_limit(RLIMIT_NPROC, 0);
    expect_no_drain_thread(EAGAIN);
}

static void open_with_a_thread(void)
{
    rig_open((reltap_cache_options){.flags = RELTAP_CACHE_DRAIN_THREAD});
}

static void the_drain_thread_does_not_keep_the_process_alive(void **state)
{
    assert_ends_with_last_thread(open_with_a_thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(with_no_address_space_a_get_fails_with_the_cause_or_is_right),
        isolated(with_no_descriptor_left_the_cache_still_works),
        isolated(with_no_thread_left_only_the_drain_thread_is_refused),
        cmocka_unit_test(the_drain_thread_does_not_keep_the_process_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
