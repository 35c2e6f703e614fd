/* Noticing each kind of fork, and the lock that outlives one. */
#include "base/fork.h"
#include "support/support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static void assert_succeeds(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static pid_t bare_clone(void)
{
    return (pid_t)sys2(SYS_clone, SIGCHLD, 0);
}

static void check_descendants(pid_t (*spawn)(void))
{
    uint32_t before = fork_generation();
    assert_int_not_equal(before, 0);
    pid_t child = spawn();
    if (!child) {
        uint32_t own = fork_generation();
        int status = 0;
        if (!spawn())
            _exit(fork_generation() <= own);
        _exit(wait(&status) < 0 || status || own <= before || fork_generation() != own);
    }
    assert_succeeds(child);
    assert_int_equal(fork_generation(), before);
}

static void fork_raises_the_generation(void **state)
{
    check_descendants(fork);
}

static void a_bare_clone_raises_the_generation(void **state)
{
    if (!EMULATED) /* which wipes nothing */
        check_descendants(bare_clone);
}

static int differs(void *generation)
{
    return !EMULATED && fork_generation() != *(uint32_t *)generation;
}

static void a_vfork_child_counts_as_its_parent(void **state)
{
    static _Alignas(16) char stack[1 << 16];
    uint32_t before = fork_generation();
    pid_t child = clone(differs, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &before);
    assert_succeeds(child);
    assert_int_equal(fork_generation(), before);
}

static void a_child_is_told_once_of_a_lock_that_was_held(void **state)
{
    struct fork_lock held = {0}, vacant = {0};
    assert_true(fork_lock_take(&held));
    assert_true(fork_lock_take(&vacant));
    fork_lock_give(&vacant);
    pid_t child = fork();
    if (!child) {
        bool told = !fork_lock_take(&held);
        fork_lock_give(&held);
        _exit(!told || !fork_lock_take(&held) || !fork_lock_take(&vacant));
    }
    assert_succeeds(child);
}

enum { THREADS = 4, ROUNDS = 20000 };
static struct fork_lock lock;
static int counter;

static void *count(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        int seen = fork_lock_take(&lock) ? counter : 0;
        if (i % 256 == 0)
            sched_yield();
        counter = seen + 1;
        fork_lock_give(&lock);
    }
    return NULL;
}

static void the_lock_excludes(void **state)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(counter, THREADS * ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fork_raises_the_generation),
        cmocka_unit_test(a_bare_clone_raises_the_generation),
        cmocka_unit_test(a_vfork_child_counts_as_its_parent),
        cmocka_unit_test(a_child_is_told_once_of_a_lock_that_was_held),
        cmocka_unit_test(the_lock_excludes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
