/* Unpinning released pages while nobody gets or puts. */
#include "rig.h"

#include <poll.h>

static bool is_readable(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) == 1;
}

static size_t count_threads(void)
{
    return count_entries("/proc/self/task");
}

static void drain_by_descriptor(void *unused)
{
    int descriptor = reltap_cache_descriptor(rig.cache);
    assert_true(descriptor > STDERR_FILENO);
    assert_int_equal(reltap_cache_drain(rig.cache), 0);
    char *memory = map_pages(2);
    use(memory, page);
    unsigned long before = rig.deregistered;
    map_again(memory + page, 1);
    assert_false(is_readable(descriptor));
    map_again(memory, 1);
    assert_true(is_readable(descriptor) && rig.deregistered == before);
    assert_int_equal(reltap_cache_drain(rig.cache), 0);
    assert_true(!is_readable(descriptor) && rig.deregistered == before + 1);
}

static void the_descriptor_says_when_to_drain_and_no_thread_is_started(void **state)
{
    rig_open((reltap_cache_options){0}); /* a first cache starts whatever the sources need */
    size_t threads = count_threads(), descriptors = count_entries("/proc/self/fd");
    const reltap_cache_options options = rig_options((reltap_cache_options){0});
    assert_int_equal(reltap_cache_open(rig.session, &options, &rig.cache), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    drain_by_descriptor(NULL);
    assert_int_equal(count_threads(), threads);
#ifndef __SANITIZE_THREAD__ /* under which a forked child caches nothing */
    in_child(drain_by_descriptor, NULL, PATIENCE_SECONDS);
#endif
    drain_by_descriptor(NULL);
    assert_int_equal(reltap_cache_close(rig.cache), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static atomic_int unpinned;

static void count_unpinning(const reltap_region *region)
{
    unpinned++;
}

static void close_as_child(void *unused)
{
    assert_int_equal(reltap_close(rig.session), 0);
}

static void a_thread_drains_if_asked_and_ends_however_the_cache_does(void **state)
{
    char *memory = map_pages(1);
    for (int round = 1; round <= 20; round++) {
        rig_open((reltap_cache_options){.flags = RELTAP_CACHE_DRAIN_THREAD});
        rig.on_deregister = count_unpinning;
        unpinned = 0;
        use(memory, page);
        map_again(memory, 1);
        await(&unpinned, 1);
        if (round == 1)
            in_child(close_as_child, NULL, PATIENCE_SECONDS);
        use(memory, page);
        map_again(memory, 1); /* the thread is at work as the cache closes */
        if (round % 2)
            assert_int_equal(reltap_cache_close(rig.cache), 0);
        assert_int_equal(reltap_close(rig.session), 0);
        rig.session = NULL;
        rig_close(state);
    }
}

static void a_file_that_takes_the_descriptors_number_is_left_alone(void **state)
{
    char *memory = map_pages(1);
    rig_open((reltap_cache_options){.flags = RELTAP_CACHE_DRAIN_THREAD});
    rig.on_deregister = count_unpinning;
    unpinned = 0;
    use(memory, page);
    int file = memfd_create("the program's", 0), number = reltap_cache_descriptor(rig.cache);
    assert_int_equal(dup2(file, number), number);
    map_again(memory, 1);
    await(&unpinned, 1);
    assert_int_equal(reltap_cache_close(rig.cache), 0);
    assert_int_equal(lseek(number, 0, SEEK_END), 0);
    close(number);
    close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_descriptor_says_when_to_drain_and_no_thread_is_started),
        rig_test(a_thread_drains_if_asked_and_ends_however_the_cache_does),
        rig_test(a_file_that_takes_the_descriptors_number_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
