/* Releases made in awkward places: callbacks, signal handlers and dying threads. */
#include "harness/listener.h"

#include <execinfo.h>
#include <limits.h>
#include <signal.h>

/* Counts every allocation in the process, the library's included. */
static atomic_int allocations;
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

static struct listener *listener;
static char *pages;

static void *watch_and_release(void *unused)
{
    int before = allocations;
    for (size_t i = 0; i < 1000; i++)
        assert_ok(reltap_watch(listener->subscription, pages + i * page, page));
    assert_int_equal(munmap(pages, page), 0);
    assert_ok(reltap_sync(session()));
    assert_ok(reltap_unwatch(listener->subscription, pages, page));
    object_at(&pages);
    assert_int_equal(allocations, before);
    return NULL;
}

static void a_threads_first_watch_and_release_allocate_nothing(void)
{
    listener = listen_to_watched();
    pages = map_pages(1000);
    join(spawn(watch_and_release, NULL));
    assert_int_equal(releases_of(listener, pages), 1);
}

enum { DEPTH = 40 };

static void release_the_next_page(const reltap_event *event, void *data)
{
    if (holds(pages, (DEPTH - 1) * page, event->address))
        munmap((char *)event->address + page, page);
}

static void a_release_inside_a_callback_is_heard(void)
{
    listener = listen_to_releases();
    pages = map_pages(DEPTH);
    subscribe(RELTAP_EVENT_RELEASE, 0, release_the_next_page, NULL);
    munmap(pages, page);
    for (size_t i = 0; i < DEPTH; i++)
        assert_int_equal(releases_of(listener, pages + i * page), 1);
}

static int (*volatile saved_madvise)(void *, size_t, int);
static atomic_int handled, heard_in_handler, stopping;

static void count_second_page(const reltap_event *event, void *data)
{
    heard_in_handler += event->address == pages + page;
}

static void release_in_handler(int signal)
{
    (handled % 2 ? saved_madvise : madvise)(pages + page, page, MADV_DONTNEED);
    handled++;
}

static void *release_and_watch(void *subscription)
{
    while (!stopping) {
        madvise(pages, page, MADV_DONTNEED);
        reltap_watch(subscription, pages, page);
        reltap_unwatch(subscription, pages, page);
    }
    return NULL;
}

static void a_signal_handler_that_interrupts_a_release_or_a_watch_is_heard(void)
{
    enum { SIGNALS = 300 };
    saved_madvise = madvise;
    pages = map_pages(2);
    reltap_subscription *subscription =
        subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, count_second_page, NULL);
    need_source(subscription, RELTAP_SOURCE_SITE);
    assert_ok(reltap_watch(subscription, pages, 2 * page));
    signal(SIGUSR1, release_in_handler);
    pthread_t thread = spawn(release_and_watch, subscription);
    for (int sent = 1; sent <= SIGNALS; sent++) {
        pthread_kill(thread, SIGUSR1);
        while (handled < sent)
            usleep(20);
    }
    stopping = 1;
    join(thread);
    assert_int_equal(heard_in_handler, SIGNALS);
}

static int mapped_file;

static void truncate_in_handler(int signal)
{
    handled = ftruncate(mapped_file, 0) == 0;
}

static void a_release_fits_on_a_small_signal_stack(void)
{
    listener = listen_to_watched();
    mapped_file = memfd_create("small stack", 0);
    assert_int_equal(ftruncate(mapped_file, (off_t)page), 0);
    pages = mmap(NULL, page, READ_WRITE, MAP_SHARED, mapped_file, 0);
    assert_ok(reltap_watch(listener->subscription, pages, page));
    char *guard = map_bytes(MIB);
    assert_int_equal(mprotect(guard, page, PROT_NONE), 0);
    const stack_t stack = {.ss_sp = guard + page, .ss_size = (size_t)MINSIGSTKSZ + 8 * KIB};
    assert_int_equal(sigaltstack(&stack, NULL), 0);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = truncate_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    assert_true(handled);
    assert_int_equal(releases_of(listener, pages), 1);
}

static pthread_key_t key;

/* Asks to be called again, until glibc's last round of destructors. */
static void release_while_dying(void *address)
{
    munmap(address, page);
    pthread_setspecific(key, (char *)address + page);
}

static void *set_key(void *address)
{
    pthread_setspecific(key, address);
    return NULL;
}

static void a_dying_threads_releases_are_heard(void)
{
    listener = listen_to_watched();
    pthread_key_create(&key, release_while_dying);
    pages = watched_pages(listener, PTHREAD_DESTRUCTOR_ITERATIONS);
    join(spawn(set_key, pages));
    for (size_t i = 0; i < PTHREAD_DESTRUCTOR_ITERATIONS; i++)
        assert_int_equal(releases_of(listener, pages + i * page), 1);
}

static void *discard_first_page(void *unused)
{
    madvise(pages, page, MADV_DONTNEED);
    return NULL;
}

static void short_lived_threads_leave_nothing_behind(void)
{
    enum { THREADS = 1500 };
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    size_t before = 0;
    for (int i = 0; i < THREADS; i++) {
        join(spawn(discard_first_page, NULL));
        if (i == THREADS / 3)
            before = mapped_kib();
    }
    assert_int_equal(listener->count, THREADS);
    assert_true(mapped_kib() <= before + 128);
}

static void *release_with_cancellation_pending(void *unused)
{
    int file = memfd_create("cancelled", 0);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    pages = mmap(NULL, page, READ_WRITE, MAP_SHARED, file, 0);
    assert_ok(reltap_watch(listener->subscription, pages, page));
    pthread_cancel(pthread_self());
    handled = ftruncate(file, 0) == 0 && munmap(pages, page) == 0;
    pthread_testcancel();
    return NULL;
}

static void monitoring_adds_no_cancellation_point(void)
{
    listener = listen_to_watched();
    assert_ptr_equal(join(spawn(release_with_cancellation_pending, NULL)), PTHREAD_CANCELED);
    assert_true(handled);
    assert_int_equal(releases_of(listener, pages), 2);
}

static void *outer_frame;
static long (*saved_syscall)(long, ...);

static void look_for_outer_frame(const reltap_event *event, void *data)
{
    void *frames[64];
    int depth = backtrace(frames, COUNT(frames));
    for (int i = 0; i < depth; i++)
        handled += frames[i] == outer_frame;
}

__attribute__((noinline)) static void release_three_ways(void)
{
    outer_frame = __builtin_return_address(0);
    munmap(map_pages(1), page);
    saved_syscall(SYS_munmap, map_pages(1), page);
    free(malloc(LARGE_BLOCK));
    outer_frame = NULL;
}

static void a_backtrace_from_a_callback_reaches_the_program(void)
{
    backtrace(&(void *){NULL}, 1); /* its first use loads the unwinder */
    saved_syscall = find(RTLD_DEFAULT, "syscall");
    need_source(subscribe(RELTAP_EVENT_RELEASE, 0, look_for_outer_frame, NULL), RELTAP_SOURCE_SITE);
    release_three_ways();
    assert_int_equal(handled, 3);
}

static void *handler_frame;

static void note_frames(int signal)
{
    handler_frame = __builtin_frame_address(0);
    look_for_outer_frame(NULL, NULL);
}

__attribute__((noinline)) static void signal_through_syscall(void)
{
    outer_frame = __builtin_return_address(0);
    saved_syscall(SYS_tgkill, getpid(), (pid_t)syscall(SYS_gettid), SIGUSR1);
    outer_frame = NULL;
}

/* clone and rt_sigreturn depend on it. */
static void other_calls_through_syscall_keep_their_stack(void)
{
    backtrace(&(void *){NULL}, 1);
    saved_syscall = find(RTLD_DEFAULT, "syscall");
    signal(SIGUSR1, note_frames);
    signal_through_syscall();
    void *unhooked = handler_frame;
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    signal_through_syscall();
    assert_ptr_equal(handler_frame, unhooked);
    assert_int_equal(handled, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_threads_first_watch_and_release_allocate_nothing),
        isolated(a_release_inside_a_callback_is_heard),
        isolated(a_signal_handler_that_interrupts_a_release_or_a_watch_is_heard),
        isolated(a_release_fits_on_a_small_signal_stack),
        isolated(a_dying_threads_releases_are_heard),
        isolated(short_lived_threads_leave_nothing_behind),
        isolated(monitoring_adds_no_cancellation_point),
        isolated(a_backtrace_from_a_callback_reaches_the_program),
        isolated(other_calls_through_syscall_keep_their_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
