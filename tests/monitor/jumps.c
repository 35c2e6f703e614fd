/* A thread that leaves a hooked call by siglongjmp, at any moment, leaves nothing behind. */
#include "denial.h"
#include "harness/listener.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/time.h>

static sigjmp_buf back;
static char *pages;
static int file;
static reltap_subscription *watcher;
static volatile int early, late;
static int (*volatile saved_madvise)(void *, size_t, int);

static void count(const reltap_event *event, void *data)
{
    if (holds(event->address, event->length, pages))
        *(event->flags & RELTAP_FLAG_LATE ? &late : &early) += 1;
}

static void jump_back(int signal)
{
    siglongjmp(back, 1);
}

static void start(void)
{
    saved_madvise = madvise;
    file = memfd_create("jumps", 0);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    pages = mmap(NULL, page, READ_WRITE, MAP_SHARED, file, 0);
    watcher = subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, count, NULL);
    assert_ok(reltap_watch(watcher, pages, page));
}

/* No release is pending, the thread is in no callback, and the next call is heard. */
static void assert_nothing_is_left(void)
{
    assert_ok(reltap_watch(watcher, pages, page));
    assert_ok(reltap_unwatch(watcher, pages, page));
    early = 0;
    assert_int_equal(madvise(pages, page, MADV_DONTNEED), 0);
    assert_int_equal(early, 1);
}

static void by_name(void)
{
    madvise(pages, page, MADV_DONTNEED);
}

static void by_saved_pointer(void)
{
    saved_madvise(pages, page, MADV_DONTNEED);
}

static void by_syscall(void)
{
    syscall(SYS_madvise, pages, page, MADV_DONTNEED);
}

static void by_truncating(void)
{
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    assert_int_equal(ftruncate(file, 0), 0);
}

/* It fails, after the segment has been looked for in /proc. */
static void by_detaching(void)
{
    shmdt(pages);
}

static void (*const ways[])(void) = {by_name, by_saved_pointer, by_syscall, by_truncating,
                                     by_detaching};

static void jump_from_a_timer(void *way)
{
    static volatile int jumps;
    start();
    size_t descriptors = count_entries("/proc/self/fd");
    signal(SIGALRM, jump_back);
    for (; jumps < (EMULATED ? 100 : 1000); jumps++) {
        if (!sigsetjmp(back, true)) {
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + jumps % 100}}, NULL);
            for (;;)
                ((void (*)(void))way)();
        }
        assert_nothing_is_left();
    }
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    close_session(); /* which waits for every callback */
}

static void a_timer_may_jump_out_of_any_call(void **state)
{
    for (size_t i = 0; i < COUNT(ways); i++)
        in_child(jump_from_a_timer, ways[i], PATIENCE_SECONDS);
}

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100 };
static volatile int steps_left;

static void step(int signal, siginfo_t *info, void *context)
{
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = steps_left < 0 ? *flags & ~TRAP_FLAG : *flags | TRAP_FLAG;
    if (steps_left-- == 0)
        jump_back(signal);
}

static void jump_from_each_instruction(void *way)
{
    static volatile int steps;
    start();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    ((void (*)(void))way)();
    while (sigsetjmp(back, true)) {
        early = 0;
        by_saved_pointer(); /* the site does not take this for the call that was left */
        assert_int_equal(early, 1);
        assert_nothing_is_left();
    }
    steps_left = steps++;
    __asm__ volatile("int3");
    ((void (*)(void))way)();
    steps_left = -1;
    assert_true(steps > 100);
    close_session();
}

static void so_may_a_trap_at_each_instruction(void **state)
{
    for (size_t i = 0; i < 3; i++)
        in_child(jump_from_each_instruction, ways[i], 4 * PATIENCE_SECONDS);
}
#endif

static void raise_once(const reltap_event *event, void *data)
{
    static int raised;
    if (event->address == pages && !raised++)
        raise(SIGUSR1);
}

static void jump_from_a_callback(void)
{
    subscribe(RELTAP_EVENT_RELEASE, 0, raise_once, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = jump_back, .sa_flags = SA_ONSTACK}, NULL);
    if (!sigsetjmp(back, true)) {
        by_name();
        fail();
    }
}

static void one_that_hears_again_is_told_all_the_same(void)
{
    start();
    subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_AGAIN, count, NULL);
    jump_from_a_callback();
    assert_int_equal(late, 1);
}

static void the_handler_may_have_a_stack_of_its_own(void)
{
    start();
    sigaltstack(&(stack_t){.ss_sp = map_bytes(MIB), .ss_size = MIB}, NULL);
    jump_from_a_callback();
    assert_nothing_is_left();
}

/* glibc then runs no cleanup. */
static void if_that_lies_in_the_threads_stack_the_next_release_tidies_up(void)
{
    char stack[256 << 10];
    start();
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGSYS, &(struct sigaction){.sa_handler = jump_back, .sa_flags = SA_ONSTACK}, NULL);
    filter_system_call(SYS_remap_file_pages, SECCOMP_RET_TRAP);
    if (!sigsetjmp(back, true))
        remap_file_pages(pages, page, 0, 0, 0);
    munmap(map_pages(1), page);
    assert_nothing_is_left();
}

static void jump_from_a_callback_with_no_cleanup(void)
{
    char stack[256 << 10];
    start();
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    jump_from_a_callback();
}

static void *close_the_session(void *unused)
{
    close_session();
    return NULL;
}

static void it_ends_a_callback_too(void)
{
    jump_from_a_callback_with_no_cleanup();
    munmap(map_pages(1), page);
    pthread_t closer;
    assert_int_equal(pthread_create(&closer, NULL, close_the_session, NULL), 0);
    assert_int_equal(pthread_join(closer, NULL), 0);
}

static void and_so_does_the_next_call_of_the_library(void)
{
    jump_from_a_callback_with_no_cleanup();
    assert_ok(reltap_unwatch(watcher, pages, page));
    close_session();
}

static void the_kernel_source_takes_the_range_back(void)
{
    if (!have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    setenv("RELTAP_SOURCES", "all", true);
    watcher = subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, count, NULL);
    assert_ok(reltap_watch(watcher, pages = map_pages(1), page));
    jump_from_a_callback();
    assert_true(is_under_userfaultfd(pages));
}

static volatile int allocations;

static void raise_at_first_allocation(const reltap_event *event, void *data)
{
    if (event->length == 12345 && !allocations++)
        raise(SIGUSR1);
}

/* A jump out of glibc's own code could leave its heap locked. */
static void *raise_at_first_call(size_t size, const reltap_link *link)
{
    if (size == 12345 && !allocations++)
        raise(SIGUSR1);
    return ((void *(*)(size_t))link->next)(size);
}

static void allocate_twice(void)
{
    signal(SIGUSR1, jump_back);
    if (!sigsetjmp(back, true))
        free(malloc(12345));
    assert_int_equal(allocations, 1);
    free(malloc(12345));
}

static void allocations_are_heard_after_a_jump_out_of_their_callback(void)
{
    subscribe(RELTAP_EVENT_ALLOCATE, 0, raise_at_first_allocation, NULL);
    allocate_twice();
    assert_int_equal(allocations, 2);
    close_session();
}

static void and_after_one_out_of_the_allocator(void)
{
    subscribe(RELTAP_EVENT_ALLOCATE, 0, raise_at_first_allocation, NULL);
    hook_typed("malloc", raise_at_first_call, 1);
    allocate_twice();
    assert_int_equal(allocations, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timer_may_jump_out_of_any_call),
#ifdef __x86_64__
        cmocka_unit_test(so_may_a_trap_at_each_instruction),
#endif
        isolated(one_that_hears_again_is_told_all_the_same),
        isolated(the_handler_may_have_a_stack_of_its_own),
        isolated(if_that_lies_in_the_threads_stack_the_next_release_tidies_up),
        isolated(it_ends_a_callback_too),
        isolated(and_so_does_the_next_call_of_the_library),
        isolated(the_kernel_source_takes_the_range_back),
        isolated(allocations_are_heard_after_a_jump_out_of_their_callback),
        isolated(and_after_one_out_of_the_allocator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
