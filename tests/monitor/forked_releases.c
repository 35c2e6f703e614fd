/* A fork that comes between a release's event and its system call. */
#include "harness/listener.h"

#include <signal.h>
#include <sys/wait.h>

static char *target;
static atomic_int entered, may_leave, late;

/* Called through this, libc's functions are heard at their sites. */
static int (*volatile unmap)(void *, size_t), (*volatile advise)(void *, size_t, int);

static pid_t child = -1;
static char *bystander;

/* The child makes a release of its own inside the one that was interrupted. */
static void release_and_fork(int signal)
{
    char *moved = map_pages(1);
    *moved = 1;
    if (!(child = fork()))
        mremap(moved, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, bystander);
}

static void interrupt(const reltap_event *event, void *data)
{
    if (event->address == target && !entered++)
        raise(SIGUSR1);
}

enum { DISCARDS = 1, AT_SITE = 2, WAYS = 4 };

static void release_with_a_fork_inside(void *argument)
{
    uintptr_t way = (uintptr_t)argument;
    unmap = munmap;
    advise = madvise;
    subscribe(RELTAP_EVENT_RELEASE, 0, interrupt, NULL);
    bystander = map_pages(1);
    *(target = map_pages(1)) = 1;
    signal(SIGUSR1, release_and_fork);
    if (way & DISCARDS)
        assert_int_equal((way & AT_SITE ? advise : madvise)(target, page, MADV_DONTNEED), 0);
    else
        assert_int_equal((way & AT_SITE ? unmap : munmap)(target, page), 0);
    if (!child)
        _exit(peek(target) == 1 || peek(bystander) != 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void the_child_of_a_signal_handler_finishes_the_release_that_was_interrupted(void **state)
{
    for (uintptr_t way = 0; way < (UNDER_TSAN ? AT_SITE : WAYS); way++)
        in_child(release_with_a_fork_inside, (void *)way, PATIENCE_SECONDS);
}

static void hold(const reltap_event *event, void *data)
{
    late += !!(event->flags & RELTAP_FLAG_LATE);
    if (event->address == target && !entered++)
        await(&may_leave, 1);
}

static void *unmap_target(void *unused)
{
    munmap(target, page);
    return NULL;
}

static void map_the_target_again(void)
{
    assert_int_equal(late, 1);
    assert_ok(reltap_watch(listen_to_watched()->subscription, target, page));
    munmap(target, page);
    late = 0;
    assert_ptr_equal(mmap(target, page, READ_WRITE, ANONYMOUS, -1, 0), target);
    assert_int_equal(late, 0);
}

static void a_child_ends_the_release_of_a_thread_that_was_left_behind(void)
{
    subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_AGAIN, hold, NULL);
    target = map_pages(3) + page;
    pthread_t releaser = spawn(unmap_target, NULL);
    await(&entered, 1);
    late = 0;
    in_fork(map_the_target_again);
    may_leave = 1;
    join(releaser);
}

static pthread_t worker;

static void start_a_release(void)
{
    worker = spawn(unmap_target, NULL);
    await(&entered, 1);
}

static void start_a_release_in_the_child(const reltap_event *event, void *data)
{
    if (event->cause == RELTAP_CAUSE_FORK_CHILD)
        start_a_release();
}

static void watch_meanwhile(void)
{
    struct listener *listener = listen_to_watched();
    assert_fails(reltap_watch(listener->subscription, target, page), EAGAIN, "being released");
    may_leave = 1;
    join(worker);
    close_session(); /* which waits for ever if the worker's count of callbacks was reset */
}

static void fork_and_watch_meanwhile(void)
{
    subscribe(RELTAP_EVENT_RELEASE, 0, hold, NULL);
    target = map_pages(1);
    in_fork(watch_meanwhile);
}

static void a_thread_that_a_fork_callback_starts_keeps_its_release(void)
{
    subscribe(RELTAP_EVENT_FORK, 0, start_a_release_in_the_child, NULL);
    fork_and_watch_meanwhile();
}

static void so_does_one_that_a_fork_handler_starts_before_ours(void)
{
    pthread_atfork(NULL, NULL, start_a_release);
    fork_and_watch_meanwhile();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_of_a_signal_handler_finishes_the_release_that_was_interrupted),
        isolated(a_child_ends_the_release_of_a_thread_that_was_left_behind),
        isolated(a_thread_that_a_fork_callback_starts_keeps_its_release),
        isolated(so_does_one_that_a_fork_handler_starts_before_ours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
