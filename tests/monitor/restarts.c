/* Loading, starting, stopping and unloading, over and over and beside busy threads. This program
 * does not link the library. */
#include "adapters/load.h"
#include "harness/memory.h"
#include "harness/process.h"

#include <link.h>
#include <malloc.h>
#include <signal.h>

static struct adapter monitor;
static char *_Atomic target;
static atomic_int reports;

static void hear(void *address, size_t length)
{
    reports += holds(address, length, target);
}

static int reports_of_a_release(bool watching)
{
    char *address = map_pages(1);
    assert_true(!watching || monitor.watch(address, page) == 0);
    reports = 0;
    target = address;
    assert_int_equal(munmap(address, page), 0);
    target = NULL;
    return reports;
}

static void run_a_round(void)
{
    assert_int_equal(monitor.start(hear), 0);
    assert_true(reports_of_a_release(true) > 0);
    assert_int_equal(monitor.stop(), 0);
    assert_int_equal(reports_of_a_release(false), 0);
}

static void loading_the_library_does_nothing(void)
{
    struct snapshot *code = take_snapshot("/libc.so", PF_X);
    load(FIXTURE("releaser"), RTLD_NOW);
    struct snapshot *slots = take_snapshot(FIXTURE("releaser"), PF_W);
    assert_true(adapter_load(&monitor, "reltap"));
    assert_int_equal(bytes_changed(code) + bytes_changed(slots), 0);
}

static void round_100_is_like_round_1_and_nothing_grows(void)
{
    enum { SETTLED = 10 }; /* by when glibc's own caches of free blocks are full */
    size_t mapped = 0, allocated = 0;
    /* Left alone, glibc raises this after the first round, and then keeps more heap. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    for (int round = 1; round <= 100; round++) {
        assert_true(adapter_load(&monitor, "reltap"));
        run_a_round();
        unload(monitor.handle);
        if (round == 1)
            mapped = mapped_kib();
        if (round == SETTLED)
            allocated = mallinfo2().uordblks;
    }
    assert_true(mallinfo2().uordblks <= allocated + KIB);
    assert_int_equal(mapped_kib(), mapped);
}

static atomic_int steps, stopping;

static void *release_for_ever(void *unused)
{
    int (*volatile saved)(void *, size_t) = munmap;
    for (; !stopping; steps++) {
        errno = 0;
        assert_int_equal((steps % 2 ? saved : munmap)((void *)1, page), -1);
        assert_int_equal(errno, EINVAL);
    }
    return NULL;
}

static void *allocate_for_ever(void *unused)
{
    for (; !stopping; steps++)
        free(malloc(LARGE_BLOCK));
    return NULL;
}

static void *load_for_ever(void *unused)
{
    for (; !stopping; steps++) {
        void *object = load(FIXTURE("releaser"), RTLD_LAZY);
        assert_int_equal(((int (*)(void *, size_t))find(object, "unmap"))(map_pages(1), page), 0);
        unload(object);
    }
    return NULL;
}

static int allocate_under_the_lock(struct dl_phdr_info *object, size_t size, void *unused)
{
    free(malloc(LARGE_BLOCK));
    return 0;
}

static void *walk_objects_for_ever(void *unused)
{
    for (; !stopping; steps++) {
        dl_iterate_phdr(allocate_under_the_lock, NULL);
        usleep(50); /* the lock is not fair */
    }
    return NULL;
}

static void release_a_page(void)
{
    assert_int_equal(munmap(map_pages(1), page), 0);
}

static void *fork_for_ever(void *unused)
{
    for (; !stopping; steps++)
        in_fork(release_a_page);
    return NULL;
}

static void run_rounds_beside(void *(*busy)(void *), int rounds)
{
    pthread_t thread = spawn(busy, NULL);
    await(&steps, 1);
    assert_true(adapter_load(&monitor, "reltap"));
    for (int round = 0; round < rounds; round++)
        run_a_round();
    await_progress(&steps, 2);
    stopping = 1;
    join(thread);
}

static void start_once_beside_releases(void)
{
    run_rounds_beside(release_for_ever, 1);
}

static void a_first_start_is_safe_beside_a_releasing_thread(void)
{
    for (int i = 0; i < 20; i++)
        in_fork(start_once_beside_releases);
}

static void restarts_are_safe_beside_a_releasing_thread(void)
{
    run_rounds_beside(release_for_ever, 100);
}

static void restarts_are_safe_beside_an_allocating_thread(void)
{
    run_rounds_beside(allocate_for_ever, 50);
}

static void restarts_are_safe_beside_a_loading_thread(void)
{
    run_rounds_beside(load_for_ever, 50);
}

static void restarts_are_safe_beside_a_thread_in_dl_iterate_phdr(void)
{
    run_rounds_beside(walk_objects_for_ever, 50);
}

static void restarts_are_safe_beside_a_forking_thread(void)
{
    run_rounds_beside(fork_for_ever, 50);
}

static void discard_in_handler(int signal)
{
    int saved = errno;
    munmap((void *)1, page);
    errno = saved;
}

static pthread_t starter;

static void *signal_for_ever(void *unused)
{
    for (; !stopping; steps++) {
        pthread_kill(starter, SIGUSR1);
        usleep(20);
    }
    return NULL;
}

static void restarts_are_safe_under_signals_that_release(void)
{
    starter = pthread_self();
    signal(SIGUSR1, discard_in_handler);
    run_rounds_beside(signal_for_ever, 50);
}

static void *load_embedder(void)
{
    void *embedder = load(FIXTURE("embedder"), RTLD_LAZY);
    const atomic_int *heard = find(embedder, "releases_heard");
    int before = *heard;
    release_a_page();
    assert_true(*heard > before);
    return embedder;
}

static void a_library_can_start_in_its_constructor_and_stop_in_its_destructor(void)
{
    static const char *const sources[] = {"auto", "all", "reloc"};
    pthread_t thread = spawn(allocate_for_ever, NULL);
    for (size_t round = 0; round < 3 * COUNT(sources); round++) {
        setenv("RELTAP_SOURCES", sources[round % COUNT(sources)], 1);
        unload(load_embedder());
        assert_false(is_loaded(FIXTURE("embedder")));
    }
    stopping = 1;
    join(thread);
}

static void the_process_can_exit_while_threads_release(void)
{
    setenv("RELTAP_SOURCES", "all", 1);
    load_embedder();
    spawn(allocate_for_ever, NULL);
    await(&steps, 1);
    exit(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(loading_the_library_does_nothing),
        isolated(round_100_is_like_round_1_and_nothing_grows),
        isolated(a_first_start_is_safe_beside_a_releasing_thread),
        isolated(restarts_are_safe_beside_a_releasing_thread),
        isolated(restarts_are_safe_beside_an_allocating_thread),
        isolated(restarts_are_safe_beside_a_loading_thread),
        isolated(restarts_are_safe_beside_a_thread_in_dl_iterate_phdr),
        isolated(restarts_are_safe_beside_a_forking_thread),
        isolated(restarts_are_safe_under_signals_that_release),
        isolated(a_library_can_start_in_its_constructor_and_stop_in_its_destructor),
        isolated(the_process_can_exit_while_threads_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
