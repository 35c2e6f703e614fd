/* A system call is redirected wherever its bytes lie. The calls are those of a library that has
 * taken over libc's munmap, which reltap treats as it does libc's own. */
#include "harness/listener.h"

#include <link.h>

typedef int unmap_fn(void *, size_t);

static unmap_fn *const *placed;

static void divert_munmap(unmap_fn *to)
{
    static const uint8_t jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp *0(%rip) */
    char *function = find(RTLD_DEFAULT, "munmap"), *start = page_above(function + 1) - page;
    assert_int_equal(mprotect(start, 2 * page, READ_WRITE | PROT_EXEC), 0);
    memcpy(mempcpy(function, jump, sizeof jump), &to, sizeof to);
    assert_int_equal(mprotect(start, 2 * page, PROT_READ | PROT_EXEC), 0);
}

static void load_placed(const char *path)
{
    placed = find(load(path, RTLD_NOW), "placed");
    divert_munmap(*placed);
}

static void assert_each_is_heard_once(struct listener *listener)
{
    size_t count = 0;
    for (; placed[count]; count++) {
        char *address = map_pages(1);
        listener->count = 0;
        assert_int_equal(placed[count](address, page), 0);
        if (releases_of(listener, address) != 1 || peek(address) != -1)
            fail_msg("the call in function %zu was heard %zu times", count,
                     releases_of(listener, address));
    }
    assert_int_equal(count, 2 * (64 + 4) + 4);
}

static void at_every_offset_of_a_cache_line_and_across_a_page(void)
{
    load_placed(FIXTURE("placed"));
    struct snapshot *before = take_snapshot("/placed.so", PF_X);
    struct listener *listener = listen_to_releases();
    assert_true(coverage_of(listener->subscription).sources & RELTAP_SOURCE_SITE);
    assert_each_is_heard_once(listener);
    close_session();
    assert_int_equal(bytes_changed(before), 0);
    assert_int_equal(count_writable_code(), 0);
}

static void also_when_the_file_is_gone(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/gone.so", scratch_dir());
    assert_int_equal(run_shell("cp '%s' '%s'", FIXTURE("placed"), path).status, 0);
    load_placed(path);
    assert_int_equal(unlink(path), 0);
    assert_each_is_heard_once(listen_to_releases());
}

static atomic_int stopping, laps;

static void *call_them_all(void *unused)
{
    for (; !stopping; laps++)
        for (unmap_fn *const *unmap = placed; *unmap; unmap++)
            assert_int_equal((*unmap)((void *)1, page), -EINVAL);
    return NULL;
}

static void and_under_threads_that_are_running_them(void)
{
    load_placed(FIXTURE("placed"));
    pthread_t threads[] = {spawn(call_them_all, NULL), spawn(call_them_all, NULL)};
    for (int round = 0; round < 40; round++) {
        await_progress(&laps, 1);
        struct listener *listener = listen_to_releases();
        assert_each_is_heard_once(listener);
        close_session();
    }
    stopping = 1;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void a_call_that_cannot_be_redirected_is_named_with_the_reason(void)
{
    unmap_fn *cramped = find(load(FIXTURE("cramped"), RTLD_NOW), "cramped");
    divert_munmap(cramped);
    setenv("RELTAP_SOURCES", "reloc,site", 1);
    reltap_coverage coverage = coverage_of(listen_to_watched()->subscription);
    char expected[128];
    snprintf(expected, sizeof expected,
             "the munmap at cramped.so+%#lx is not redirected: there is no room for a jump",
             (unsigned long)((uintptr_t)cramped + 137 - object_at(cramped).bias));
    assert_contains(coverage.reason, expected);
    assert_false(coverage.cacheable);
}

static void *wait_for_stop(void *unused)
{
    await(&stopping, 1);
    return NULL;
}

static void short_instructions_are_replaced_only_where_no_thread_can_be_among_them(void)
{
    setenv("RELTAP_SOURCES", "reloc,site", 1);
    void *library = load(FIXTURE("tight"), RTLD_NOW);
    assert_true(coverage_of(listen_to_watched()->subscription).cacheable);
    close_session();

    pthread_t thread = spawn(wait_for_stop, NULL);
    struct listener *listener = listen_to_watched();
    assert_false(coverage_of(listener->subscription).cacheable);
    assert_contains(coverage_of(listener->subscription).reason, "while other threads run");
    unload(library);

    long (*tight)(void *, size_t, long) = find(load(FIXTURE("tight"), RTLD_NOW), "tight");
    assert_true(coverage_of(listener->subscription).cacheable);
    char *address = watched_pages(listener, 1);
    listener->count = 0;
    assert_int_equal(tight(address, page, SYS_munmap), 0);
    assert_int_equal(releases_of(listener, address), 1);
    assert_int_equal(tight(NULL, 0, SYS_getpid), getpid());
    stopping = 1;
    join(thread);
}

int main(void)
{
    scratch_dir();
    const struct CMUnitTest tests[] = {
        isolated(at_every_offset_of_a_cache_line_and_across_a_page),
        isolated(also_when_the_file_is_gone),
        isolated(and_under_threads_that_are_running_them),
        isolated(short_instructions_are_replaced_only_where_no_thread_can_be_among_them),
        isolated(a_call_that_cannot_be_redirected_is_named_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
