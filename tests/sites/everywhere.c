/* The system calls of any loaded object are heard, once a subscriber may cache. */
#include "harness/listener.h"
#include "monitor/denial.h"

#include <link.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/wait.h>

static const char *const builds[] = {FIXTURE("own_calls"), FIXTURE("own_calls_O0"),
                                     FIXTURE("own_calls_Os"), FIXTURE("own_calls_bare")};

typedef int release_fn(void *, size_t);

static void assert_hears_each_call(struct listener *listener, void *library)
{
    static const char *const names[] = {"unmap", "discard", "map_over", "unmap_by_wrapper"};
    for (size_t i = 0; i < COUNT(names); i++) {
        release_fn *release = find(library, names[i]);
        char *address = watched_pages(listener, 1);
        *address = 1;
        listener->count = 0;
        assert_int_equal(release(address, page), 0);
        assert_true(peek(address) <= 0);
        reltap_event event = only_event(listener, RELTAP_EVENT_RELEASE, address);
        assert_int_equal(event.source, RELTAP_SOURCE_SITE);
        assert_false(event.flags & RELTAP_FLAG_LATE);
        assert_string_equal(file_at(event.caller), file_at(release));
    }
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_true(coverage.cacheable);
    assert_int_equal(coverage.sources, RELTAP_SOURCE_RELOC | RELTAP_SOURCE_SITE);
    assert_false(coverage.needed & RELTAP_WAY_INLINE);
}

static struct listener *start(void)
{
    struct listener *listener = listen_to_watched();
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    return listener;
}

static void in_an_object_that_was_there_before_however_it_was_compiled(void)
{
    for (size_t i = 0; i < COUNT(builds); i++) {
        void *library = load(builds[i], RTLD_NOW);
        struct snapshot *before = take_snapshot(strrchr(builds[i], '/'), PF_X);
        assert_hears_each_call(start(), library);
        close_session();
        assert_int_equal(bytes_changed(before), 0);
        unload(library);
    }
}

/* They are about the same size, so each is likely to be loaded where the last one was. */
static void in_objects_that_come_later_before_their_constructors_run(void)
{
    struct listener *listener = start();
    for (size_t i = 0; i < 2 * COUNT(builds); i++) {
        char *early = watched_pages(listener, 1), text[32];
        snprintf(text, sizeof text, "%p", (void *)early);
        setenv("OWN_CALLS_DISCARD", text, 1);
        listener->count = 0;
        void *library = load(builds[i % COUNT(builds)], RTLD_LAZY);
        assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, early).cause,
                         RELTAP_CAUSE_MADVISE);
        assert_hears_each_call(listener, library);
        unload(library);
    }
}

static void in_an_object_whose_file_is_gone(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/gone.so", scratch_dir());
    assert_int_equal(run_shell("cp '%s' '%s'", builds[0], path).status, 0);
    void *library = load(path, RTLD_NOW);
    assert_int_equal(unlink(path), 0);
    for (int round = 0; round < 2; round++, close_session())
        assert_hears_each_call(start(), library);
}

static void only_once_a_subscriber_may_cache(void)
{
    release_fn *unmap = find(load(builds[0], RTLD_NOW), "unmap");
    struct snapshot *before = take_snapshot("/own_calls.so", PF_X);
    struct listener *listener = listen_to_releases();
    assert_int_equal(bytes_changed(before), 0);
    need_source(listener->subscription, RELTAP_SOURCE_SITE); /* which asks for coverage */
    char *address = map_pages(1);
    assert_int_equal(unmap(address, page), 0);
    assert_int_equal(releases_of(listener, address), 1);
}

static void a_wrapper_still_makes_other_calls(void)
{
    long (*any_call)(long, long, long) = find(load(builds[0], RTLD_NOW), "any_call");
    start();
    assert_int_equal(any_call(SYS_getpid, 0, 0), getpid());
    assert_int_equal(any_call(SYS_close, -1, 0), -EBADF);
    assert_int_equal(any_call(SYS_munmap, 1, 1), -EINVAL);
    assert_int_equal(any_call(0x7fff, 0, 0), -ENOSYS);
    long child = any_call(SYS_clone, SIGCHLD, 0);
    if (!child)
        _exit(7);
    int status = 0;
    assert_int_equal(waitpid((pid_t)child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 7);
}

/* Makes a call with the stack pointer at `stack`, as a thread does that frees its own. */
__attribute__((always_inline)) static inline long call_on(char *stack, long number, char *address,
                                                          size_t length)
{
#if defined(__x86_64__)
    __asm__ volatile("xchg %%rsp, %%rbx; syscall; xchg %%rsp, %%rbx"
                     : "+a"(number), "+b"(stack)
                     : "D"(address), "S"(length), "d"((long)MADV_DONTNEED)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = (long)address;
    register long x1 __asm__("x1") = (long)length, x2 __asm__("x2") = MADV_DONTNEED;
    __asm__ volatile("mov x9, sp; mov sp, %4; svc #0; mov sp, x9"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(stack)
                     : "x9", "memory");
    return x0;
#endif
}

static void a_call_may_release_the_stack_that_it_is_made_on(void)
{
    enum { PAGES = 16 };
    struct listener *listener = start();
    char *stack = watched_pages(listener, PAGES + 1), *edge = stack + PAGES * page;
    for (size_t margin = 0; margin < 4096; margin += 16) {
        *stack = 1;
        listener->count = 0;
        assert_int_equal(call_on(edge + margin, SYS_madvise, stack, PAGES * page), 0);
        assert_int_equal(peek(stack), 0);
        assert_int_equal(releases_of(listener, stack), 1);
    }
    listener->count = 0;
    assert_int_equal(call_on(edge, SYS_munmap, stack + 1, PAGES * page), -EINVAL);
    assert_int_equal(call_on(edge, SYS_munmap, stack, PAGES * page), 0);
    assert_true(peek(stack) < 0);
    assert_int_equal(releases_of(listener, stack), 1);
    assert_ok(reltap_watch(listener->subscription, stack, page)); /* nothing is left pending */
}

static void an_object_that_cannot_be_written_is_named_and_nothing_is_cached(void)
{
    struct listener *listener =
        listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, RELTAP_SUBSCRIBE_WATCHED);
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    deny(DENY_CODE | DENY_USERFAULTFD);
    void *library = load(builds[0], RTLD_NOW);
    assert_true(heard(listener, RELTAP_EVENT_COVERAGE_LOST, NULL) > 0);
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_false(coverage.cacheable);
    assert_contains(coverage.reason, "own_calls.so+0x");
    assert_contains(coverage.reason, "userfaultfd is denied");
    unload(library);
    assert_true(coverage_of(listener->subscription).cacheable);
}

static void or_the_kernel_source_hears_it_from_its_constructor_on(void)
{
    if (!have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    struct listener *listener = start();
    deny(DENY_CODE);
    char *early = watched_pages(listener, 1), text[32];
    snprintf(text, sizeof text, "%p", (void *)early);
    setenv("OWN_CALLS_DISCARD", text, 1);
    load(builds[0], RTLD_NOW);
    assert_ok(reltap_sync(session()));
    const reltap_event *last = &listener->events[listener->count - 1];
    assert_ptr_equal(last->address, early);
    assert_int_equal(last->source, RELTAP_SOURCE_KERNEL);
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_true(coverage.cacheable && coverage.needed & coverage.late & RELTAP_WAY_INLINE);

    int id = shmget(IPC_PRIVATE, page, 0600);
    char *segment = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    assert_fails(reltap_watch(listener->subscription, segment, page), EAGAIN, "userfaultfd");
}

struct errand {
    release_fn *release;
    char *address;
};

static int run_errand(void *argument)
{
    const struct errand *errand = argument;
    return errand->release(errand->address, page);
}

static void release_in_clone(__typeof__(clone) *start_thread, struct errand errand, void *storage)
{
    static _Alignas(16) char stack[64 << 10];
    enum {
        THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                 CLONE_SETTLS | CLONE_CHILD_CLEARTID
    };
    atomic_int running = 1;
    assert_true(start_thread(run_errand, stack + sizeof stack, THREAD, &errand, NULL, storage,
                             &running) > 0);
    while (running)
        sched_yield();
}

static void a_thread_with_no_storage_or_another_runtimes_makes_its_calls(void)
{
    enum { HALF = 64 << 10 };
    static char others[2 * HALF];
    __typeof__(clone) *unhooked = clone;
    __asm__("" : "+r"(unhooked)); /* read now, before its slot is rewritten */
    release_fn *unmap = find(load(builds[0], RTLD_NOW), "unmap");
    struct listener *listener = start();
    void *storages[] = {NULL, others + HALF, others + HALF};
    for (size_t i = 0; i < COUNT(storages); i++) {
        char *address = map_pages(1);
        memset(others, i % 2 ? 0 : 0x5a, sizeof others);
        release_in_clone(unhooked, (struct errand){unmap, address}, storages[i]);
        assert_true(peek(address) < 0);
        assert_memory_equal(others, others + 1, sizeof others - 1);
    }
    assert_true(coverage_of(listener->subscription).needed & RELTAP_WAY_INLINE);
}

static void also_in_a_sandbox(void)
{
    __typeof__(clone) *unhooked = clone;
    __asm__("" : "+r"(unhooked));
    release_fn *unmap = find(load(builds[0], RTLD_NOW), "unmap");
    start();
    filter_system_call(SYS_acct, SECCOMP_RET_ERRNO | EPERM);
    char *address = map_pages(1), *storage = map_pages(32);
    release_in_clone(unhooked, (struct errand){unmap, address}, storage + 16 * page);
    assert_true(peek(address) < 0);
    assert_memory_equal(storage, storage + 1, 32 * page - 1);
}

static int count_pin(reltap_region *region, void *pins)
{
    region->key = ++*(unsigned *)pins;
    return 0;
}

static void unpin(const reltap_region *region, void *pins)
{
}

static void a_cache_misses_after_the_first_call_of_one_that_started_unseen(void)
{
    __typeof__(clone) *unhooked = clone;
    __asm__("" : "+r"(unhooked));
    release_fn *unmap = find(load(builds[0], RTLD_NOW), "unmap");
    unsigned pins = 0;
    reltap_cache *cache;
    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = count_pin,
                                    .deregister_region = unpin,
                                    .data = &pins};
    assert_ok(reltap_cache_open(session(), &options, &cache));
    char *address = map_pages(1);
    for (unsigned get = 0; get < 3; get++) {
        const reltap_region *region;
        if (get == 2)
            release_in_clone(unhooked, (struct errand){unmap, address}, NULL);
        assert_ok(reltap_cache_get(cache, address, page, 0, &region));
        assert_int_equal(region->key, get == 2 ? 2 : 1);
        assert_ok(reltap_cache_put(cache, region));
    }
    assert_ok(reltap_cache_close(cache));
}

static void and_starting_one_has_the_kernel_source_hear_it(void)
{
    release_fn *unmap = find(load(builds[0], RTLD_NOW), "unmap");
    struct listener *listener = start();
    for (int round = 0; round < 2; round++) { /* the first is a gap */
        char *address = watched_pages(listener, 1);
        listener->count = 0;
        release_in_clone(clone, (struct errand){unmap, address}, NULL);
        assert_ok(reltap_sync(session()));
        assert_true(releases_of(listener, address) > 0);
        assert_int_equal(coverage_of(listener->subscription).cacheable, have_userfaultfd());
        if (!have_userfaultfd())
            return;
    }
}

int main(void)
{
    scratch_dir();
    const struct CMUnitTest tests[] = {
        isolated(in_an_object_that_was_there_before_however_it_was_compiled),
        isolated(in_objects_that_come_later_before_their_constructors_run),
        isolated(in_an_object_whose_file_is_gone),
        isolated(only_once_a_subscriber_may_cache),
        isolated(a_wrapper_still_makes_other_calls),
        isolated(a_call_may_release_the_stack_that_it_is_made_on),
        isolated(an_object_that_cannot_be_written_is_named_and_nothing_is_cached),
        isolated(or_the_kernel_source_hears_it_from_its_constructor_on),
        isolated(a_thread_with_no_storage_or_another_runtimes_makes_its_calls),
        isolated(also_in_a_sandbox),
        isolated(a_cache_misses_after_the_first_call_of_one_that_started_unseen),
        isolated(and_starting_one_has_the_kernel_source_hear_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
