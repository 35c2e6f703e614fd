/* Forks and threads that our own libc knows nothing of. */
#include "harness/listener.h"

#include <signal.h>
#include <sys/wait.h>

static struct listener *listener;
static char *pages;
static atomic_int entered, may_leave, has_left;

static void *second_libc(void)
{
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    assert_non_null(libc);
    return libc;
}

static void in_child_of(pid_t (*spawner)(void), void (*body)(void))
{
    pid_t child = spawner();
    if (!child) {
        body();
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void assert_heard_the_child_side(void)
{
    assert_int_equal(listener->count, 2);
    assert_int_equal(listener->events[1].cause, RELTAP_CAUSE_FORK_CHILD);
}

static void assert_fork_is_heard_once(void *libc)
{
    listener->count = 0;
    in_child_of(find(libc, "fork"), assert_heard_the_child_side);
    assert_int_equal(listener->count, 2);
    assert_int_equal(listener->events[0].cause, RELTAP_CAUSE_FORK_PREPARE);
    assert_int_equal(listener->events[1].cause, RELTAP_CAUSE_FORK_PARENT);
}

static void the_fork_of_a_second_libc_is_heard_once(void)
{
    void *earlier = second_libc();
    listener = listen_to(RELTAP_EVENT_FORK, 0);
    void *later = second_libc();
    for (int starts = 0; starts < 2; starts++) {
        assert_fork_is_heard_once(earlier);
        assert_fork_is_heard_once(later);
        close_session();
        listener = listen_to(RELTAP_EVENT_FORK, 0);
    }
}

static void stay_inside(const reltap_event *event, void *data)
{
    if (event->address == pages && ++entered == 1)
        await(&may_leave, 1);
}

static void *discard(void *unused)
{
    madvise(pages, page, MADV_DONTNEED);
    return NULL;
}

static pthread_t hold_a_release(void)
{
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    subscribe(RELTAP_EVENT_RELEASE, 0, stay_inside, NULL);
    pthread_t thread = spawn(discard, NULL);
    await(&entered, 1);
    return thread;
}

static pid_t bare_clone(void)
{
    return (pid_t)inline_syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);
}

static void carry_on_without_the_other_thread(void)
{
    listener->count = 0;
    assert_ok(reltap_watch(listener->subscription, pages, page));
    assert_ok(reltap_sync(session()));
    assert_int_equal(listener->events[0].cause, RELTAP_CAUSE_GAP);
    listener->count = 0;
    assert_ok(reltap_sync(session()));
    discard(NULL);
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).cause, RELTAP_CAUSE_MADVISE);
    assert_true(coverage_of(listener->subscription).cacheable);
    close_session(); /* which would wait for the other thread's callback */
}

static void a_child_that_ran_no_handler_recovers_and_reports_a_gap(void)
{
    pid_t (*plain_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork"); /* since glibc 2.34 */
    pthread_t thread = hold_a_release();
    if (plain_fork)
        in_child_of(plain_fork, carry_on_without_the_other_thread);
    if (!EMULATED) /* which wipes no page */
        in_child_of(bare_clone, carry_on_without_the_other_thread);
    may_leave = 1;
    join(thread);
}

static void note_leaving(const reltap_event *event, void *data)
{
    if (event->length != 12345)
        return;
    entered++;
    await(&may_leave, 1);
    linger();
    has_left = 1;
}

static void *allocate(void *unused)
{
    free(malloc(12345));
    return NULL;
}

static void a_thread_that_a_second_libc_starts_is_heard_and_waited_for(void)
{
    void *libc = second_libc();
    __typeof__(pthread_create) *create = dlsym(libc, "pthread_create");
    __typeof__(pthread_join) *await_end = dlsym(libc, "pthread_join");
    if (!create) /* before glibc 2.34 a second libpthread cannot start threads */
        return;
    pthread_t thread;
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    assert_int_equal(create(&thread, NULL, discard, NULL), 0);
    assert_int_equal(await_end(thread, NULL), 0);
    assert_int_equal(releases_of(listener, pages), 1);

    reltap_subscription *subscription = subscribe(RELTAP_EVENT_ALLOCATE, 0, note_leaving, NULL);
    assert_int_equal(create(&thread, NULL, allocate, NULL), 0);
    await(&entered, 1);
    may_leave = 1;
    assert_ok(reltap_unsubscribe(subscription));
    assert_true(has_left);
    assert_int_equal(await_end(thread, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(the_fork_of_a_second_libc_is_heard_once),
        isolated(a_child_that_ran_no_handler_recovers_and_reports_a_gap),
        isolated(a_thread_that_a_second_libc_starts_is_heard_and_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
