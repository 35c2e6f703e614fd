/* fork, and the locks that a cache and the allocator hold around it. */
#include "harness/listener.h"

#include <malloc.h>
#include <spawn.h>
#include <sys/wait.h>

static struct listener *listener;
static char *pages;
static atomic_int entered, may_leave;

static void assert_forked_as(uint32_t side)
{
    assert_int_equal(listener->count, 2);
    assert_int_equal(listener->events[0].cause, RELTAP_CAUSE_FORK_PREPARE);
    assert_int_equal(listener->events[1].type, RELTAP_EVENT_FORK);
    assert_int_equal(listener->events[1].cause, side);
}

static void release_in_child(void)
{
    assert_forked_as(RELTAP_CAUSE_FORK_CHILD);
    munmap(pages, page);
    assert_int_equal(releases_of(listener, pages), 1);
    assert_true(hears_large_free(listener));
}

static void fork_is_heard_on_both_sides_and_watches_carry_on(void)
{
    listener = listen_to(RELTAP_EVENT_FORK | RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED);
    pages = watched_pages(listener, 1);
    in_fork(release_in_child);
    assert_forked_as(RELTAP_CAUSE_FORK_PARENT);
}

static void stay_inside(const reltap_event *event, void *data)
{
    if (event->address == pages && ++entered == 1)
        await(&may_leave, 1);
}

static void *discard_first_page(void *unused)
{
    madvise(pages, page, MADV_DONTNEED);
    return NULL;
}

static void a_child_does_not_wait_for_its_parents_threads(void)
{
    pages = map_pages(1);
    subscribe(RELTAP_EVENT_RELEASE, 0, stay_inside, NULL);
    pthread_t thread = spawn(discard_first_page, NULL);
    await(&entered, 1);
    in_fork(close_session);
    may_leave = 1;
    join(thread);
}

static void spawning_leaves_the_parent_hearing(void)
{
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    pid_t child;
    int status = -1;
    char name[] = "sh", option[] = "-c", command[] = "exit 0";
    assert_int_equal(
        posix_spawnp(&child, name, NULL, NULL, (char *[]){name, option, command, NULL}, environ),
        0);
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    assert_int_equal(listener->count, 0);
    assert_true(hears_large_free(listener));
}

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_cache(void)
{
    entered++;
    pthread_mutex_lock(&cache_lock);
}

static void unlock_cache(void)
{
    pthread_mutex_unlock(&cache_lock);
}

static void pass_through_cache_lock(const reltap_event *event, void *data)
{
    lock_cache();
    unlock_cache();
}

static void nothing(void)
{
}

static void *fork_when_told(void *unused)
{
    await(&may_leave, 1);
    in_fork(nothing);
    return NULL;
}

static void *trim_the_heap(void *unused)
{
    malloc_trim(0);
    return NULL;
}

/* This thread holds the cache's lock. Another wants it and holds the allocator's, and a third is
 * in fork and wants that. */
static void watching_needs_no_lock_that_waits_on_a_callback(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    char *block = malloc(MIB);
    pages = malloc(MIB); /* keeps the block from the top of the heap */
    reltap_subscription *subscription =
        subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, pass_through_cache_lock, NULL);
    need_source(subscription, RELTAP_SOURCE_SITE);
    assert_ok(reltap_watch(subscription, block, MIB));
    free(block);
    pthread_mutex_lock(&cache_lock);
    pthread_t forker = spawn(fork_when_told, NULL), trimmer = spawn(trim_the_heap, NULL);
    await(&entered, 1);
    may_leave = 1;
    linger();
    for (size_t i = 1; i < 5000; i++)
        assert_ok(reltap_watch(subscription, (char *)(i * page), page));
    assert_ok(reltap_unwatch(subscription, (char *)page, page));
    assert_ok(reltap_sync(session()));
    unlock_cache();
    join(trimmer);
    join(forker);
}

static void *call_under_cache_lock(void *unused)
{
    lock_cache();
    may_leave = 1;
    await(&entered, 2);
    pages = watched_pages(listener, 1);
    assert_non_null(dlsym(RTLD_DEFAULT, "puts"));
    unlock_cache();
    return NULL;
}

static void release_the_watched_page(void)
{
    assert_int_equal(munmap(pages, page), 0);
    assert_int_equal(releases_of(listener, pages), 1);
}

/* A handler that was registered before ours runs after it. */
static void an_older_fork_handler_may_wait_for_a_thread_that_calls_us(void)
{
    assert_int_equal(pthread_atfork(lock_cache, unlock_cache, unlock_cache), 0);
    listener = listen_to_watched();
    pthread_t thread = spawn(call_under_cache_lock, NULL);
    await(&may_leave, 1);
    in_fork(release_the_watched_page);
    join(thread);
}

static void flush_cache(void)
{
    alarm(PATIENCE_SECONDS);
    assert_ok(reltap_unwatch(listener->subscription, pages, page));
}

static void an_older_fork_handler_can_unwatch(void)
{
    pthread_atfork(NULL, flush_cache, flush_cache);
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    in_fork(nothing);
    assert_int_equal(statistics().watches, 0);
}

/* As a profiler does, whose one lock guards its tables and is held across fork. */
static void lock_for_loads_and_forks(const reltap_event *event, void *data)
{
    if (event->cause == RELTAP_CAUSE_FORK_PREPARE) {
        lock_cache();
    } else if (event->type == RELTAP_EVENT_FORK) {
        unlock_cache();
    } else if (!(event->flags & RELTAP_FLAG_REPLAYED)) {
        may_leave = 1;
        linger();
        pass_through_cache_lock(event, data);
    }
}

static void a_lock_held_across_fork_can_be_taken_in_a_load_callback(void)
{
    subscribe(RELTAP_EVENT_LOAD | RELTAP_EVENT_FORK, 0, lock_for_loads_and_forks, NULL);
    pthread_t forker = spawn(fork_when_told, NULL);
    load(FIXTURE("releaser"), RTLD_LAZY);
    join(forker);
    assert_int_equal(entered, 2);
}

static struct listener *leaver, *latecomer;

static void swap_subscriptions(void)
{
    assert_ok(reltap_unsubscribe(leaver->subscription));
    latecomer = listen_to(RELTAP_EVENT_FORK, 0);
}

static void assert_latecomer_heard_child(void)
{
    assert_int_equal(latecomer->count, 1);
    assert_int_equal(latecomer->events[0].cause, RELTAP_CAUSE_FORK_CHILD);
}

static void a_subscription_that_starts_or_ends_inside_a_fork_hears_both_halves(void)
{
    assert_int_equal(pthread_atfork(swap_subscriptions, NULL, NULL), 0);
    leaver = listen_to(RELTAP_EVENT_FORK, 0);
    in_fork(assert_latecomer_heard_child);
    for (const struct listener *l = leaver; l; l = l == leaver ? latecomer : NULL) {
        assert_int_equal(l->count, 2);
        assert_int_equal(l->events[0].cause, RELTAP_CAUSE_FORK_PREPARE);
        assert_int_equal(l->events[1].cause, RELTAP_CAUSE_FORK_PARENT);
    }
}

static pid_t forked = -1;

static void fork_and_release_in_the_child(const reltap_event *event, void *data)
{
    if (event->address == pages && !entered++ && !(forked = fork()))
        munmap(pages + page, page);
}

/* The callback does what a signal handler might do at that moment. */
static void a_release_that_a_fork_interrupts_keeps_its_range(void)
{
    pages = map_pages(3);
    subscribe(RELTAP_EVENT_RELEASE, 0, fork_and_release_in_the_child, NULL);
    munmap(pages + 2 * page, page); /* a thread's first release takes a longer way */
    munmap(pages, page);
    if (!forked)
        _exit(peek(pages) != -1);
    int status = -1;
    assert_int_equal(waitpid(forked, &status, 0), forked);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(fork_is_heard_on_both_sides_and_watches_carry_on),
        isolated(a_subscription_that_starts_or_ends_inside_a_fork_hears_both_halves),
        isolated(a_child_does_not_wait_for_its_parents_threads),
        isolated(a_release_that_a_fork_interrupts_keeps_its_range),
        isolated(spawning_leaves_the_parent_hearing),
        isolated(watching_needs_no_lock_that_waits_on_a_callback),
        isolated(an_older_fork_handler_may_wait_for_a_thread_that_calls_us),
        isolated(an_older_fork_handler_can_unwatch),
        isolated(a_lock_held_across_fork_can_be_taken_in_a_load_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
