/* Real bytes through a registrar, over soft-RoCE. It runs inside scripts/vm. */
#include "importing/discard.h"
#include "link.h"

#include <linux/capability.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { PAGES = 4 };
static size_t length;

static void limit_pinning(rlim_t bytes)
{
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, RLIM_INFINITY}), 0);
}

/* CAP_IPC_LOCK lifts the limit. It must go before a device is opened, which a process cannot use
 * once its credentials have changed. */
static int submit_to_the_limit(void **state)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    return (int)syscall(SYS_capset, &header, sets);
}

static int connect_and_open(void **state)
{
    limit_pinning(RLIM_INFINITY);
    length = PAGES * page;
    rig_open_anyway(link_open());
    assert_true(statistics().caching);
    return 0;
}

static int close_and_disconnect(void **state)
{
    rig_close(state);
    link_close();
    return 0;
}

/* Fills `from` with a new byte, writes it to `to`, and says whether that byte is what arrived. */
static bool arrives(const reltap_region *source, char *from, const reltap_region *target, char *to)
{
    static char byte;
    memset(from, ++byte, length);
    assert_true(link_write(source, from, target, to, length));
    return memcmp(from, to, length) == 0;
}

static bool arrives_through_the_cache(char *from, char *to)
{
    const reltap_region *source = get(from, length, source_access);
    const reltap_region *target = get(to, length, target_access);
    bool arrived = arrives(source, from, target, to);
    put(source);
    put(target);
    return arrived;
}

/* The control: this is what a cache that heard no release would do. */
static void a_region_from_before_a_release_carries_stale_bytes(void **state)
{
    char *from = map_pages(PAGES), *to = map_pages(PAGES);
    const reltap_region *source = get(from, length, source_access);
    const reltap_region *target = get(to, length, target_access);
    assert_true(arrives(source, from, target, to));
    map_again(from, PAGES);
    assert_false(arrives(source, from, target, to));
    map_again(to, PAGES);
    assert_false(arrives(get(from, length, source_access), from, target, to));
    assert_true(arrives_through_the_cache(from, to));
}

static void bytes_are_fresh_after_each_kind_of_release_on_either_side(void **state)
{
    char *buffers[] = {map_pages(PAGES), map_pages(PAGES)};
    assert_true(arrives_through_the_cache(buffers[0], buffers[1]));
    for (int round = 0; round < 6; round++) {
        char *victim = buffers[round % 2] + round % PAGES * page;
        if (round / 2 == 0)
            assert_int_equal(madvise(victim, page, MADV_DONTNEED), 0);
        if (round / 2 == 1)
            assert_int_equal(munmap(victim, page), 0);
        if (round / 2 != 0)
            map_again(victim, 1);
        for (int again = 0; again < 2; again++)
            assert_true(arrives_through_the_cache(buffers[0], buffers[1]));
    }
    reltap_cache_statistics now = statistics();
    assert_true(now.registrations == 2 + 6 && now.hits == UINT64_C(3) * 6);

    for (int round = 0; round < 3; round++) {
        char *block = malloc(MIB);
        for (size_t piece = 0; piece < 3; piece++)
            assert_true(arrives_through_the_cache(block + piece * length, buffers[1]));
        free(block);
    }
    assert_int_equal(statistics().regions, 2);
}

/* Nor would libfabric's own cache hear these. */
static void bytes_are_fresh_after_syscall_and_after_another_processes_cut(void **state)
{
    char *from = mmap(NULL, length, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char *to = map_pages(PAGES);
    assert_true(arrives_through_the_cache(from, to));
    cut_from_another_process(from + page);
    assert_true(arrives_through_the_cache(from, to));
    assert_int_equal(syscall(SYS_madvise, to, page, MADV_DONTNEED), 0);
    assert_true(arrives_through_the_cache(from, to));
    assert_int_equal(statistics().hits, 2);
}

static void the_parent_hits_and_is_right_after_a_fork(void **state)
{
    char *from = map_pages(PAGES), *to = map_pages(PAGES);
    assert_true(arrives_through_the_cache(from, to));
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (!child) { /* it lives on, so that the parent's writes would have to copy */
        close(ends[1]);
        _exit((int)read(ends[0], to, 1));
    }
    assert_true(arrives_through_the_cache(from, to));
    assert_int_equal(statistics().hits, 2);
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

/* The control is a call from generated code, which nothing hears. */
static void bytes_are_fresh_after_an_inline_call(void **state)
{
    char *from = map_pages(PAGES), *to = map_pages(PAGES);
    assert_true(arrives_through_the_cache(from, to));
    assert_int_equal(discard_by_instruction(from, length), 0);
    assert_true(arrives_through_the_cache(from, to));
    assert_int_equal(discard_from_generated_code(from, length), 0);
    assert_false(arrives_through_the_cache(from, to));
}

static void the_limit_on_pinned_memory_makes_the_cache_evict(void **state)
{
    enum { BUFFERS = 12 };
    char *from = map_pages((size_t)BUFFERS * PAGES), *to = map_pages(PAGES);
    assert_true(arrives_through_the_cache(from, to)); /* connecting pins memory too */
    struct outcome pinned = run_shell("awk '/^VmPin/ { print $2 }' /proc/%d/status", getpid());
    limit_pinning(strtoul(pinned.out, NULL, 10) * KIB + 2 * length);
    for (size_t i = 0; i < BUFFERS; i++)
        assert_true(arrives_through_the_cache(from + i * length, to));
    assert_true(statistics().evictions > 0);
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, from, BUFFERS * length, source_access, &region),
                     -ENOMEM);
    assert_contains(reltap_error(), "RLIMIT_MEMLOCK");
}

static void the_device_refuses_a_write_to_pages_that_were_only_sent_from(void **state)
{
    char *memory = map_pages(PAGES + 1), *from = map_pages(PAGES);
    put(get(memory, 2 * page, source_access));
    const reltap_region *source = get(from, length, source_access);
    const reltap_region *target = get(memory + page, length, target_access);
    assert_true(arrives(source, from, target, memory + page));
    assert_false(link_write(source, from, target, memory, page));
    assert_int_equal(memory[0], 0);
}

static void refusals_name_their_cause(void **state)
{
    char *memory = map_pages(1);
    const reltap_region *region;
    assert_int_equal(mprotect(memory, page, PROT_READ), 0);
    assert_int_equal(reltap_cache_get(rig.cache, memory, page, target_access, &region), -EFAULT);
    link_check_refusals();
}

static void the_example_prints_two_keys_three_times_each(void **state)
{
    struct outcome run =
        run_shell("%s > /tmp/keys && uniq -c /tmp/keys | awk '{ print $1 }'", example);
    assert_string_equal(run.out, "3\n3\n");
}

#define link_test(name) \
    cmocka_unit_test_setup_teardown(name, connect_and_open, close_and_disconnect)

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, MIB / 4);
    const struct CMUnitTest tests[] = {
        link_test(a_region_from_before_a_release_carries_stale_bytes),
        link_test(bytes_are_fresh_after_each_kind_of_release_on_either_side),
        link_test(bytes_are_fresh_after_syscall_and_after_another_processes_cut),
        link_test(the_parent_hits_and_is_right_after_a_fork),
        link_test(bytes_are_fresh_after_an_inline_call),
        link_test(the_limit_on_pinned_memory_makes_the_cache_evict),
        link_test(the_device_refuses_a_write_to_pages_that_were_only_sent_from),
        link_test(refusals_name_their_cause),
        cmocka_unit_test(the_example_prints_two_keys_three_times_each),
    };
    return cmocka_run_group_tests(tests, submit_to_the_limit, NULL);
}
