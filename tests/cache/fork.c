/* fork: no hang and no stale hit, on either side. */
#include "rig.h"

#include <sched.h>
#include <sys/wait.h>

static char *memory;

static void use_as_child(void *held)
{
    assert_int_equal(statistics().regions, 0);
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(use(memory + page, page), 4);
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(((const reltap_region *)held)->key, 2);
    put(held);
    assert_int_equal(rig.deregistered, 0);
    map_again(memory, 1);
    assert_int_equal(use(memory, page), 5);
    reltap_statistics process = {.size = sizeof process};
    assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
    assert_int_equal(process.watches, 2);
    assert_int_equal(reltap_close(rig.session), 0);
    assert_int_equal(rig.deregistered, 3);
}

static void close_as_child(void *unused)
{
    assert_int_equal(reltap_cache_close(rig.cache), 0);
    assert_int_equal(rig.deregistered, 0);
}

static void miss_at_once(void *unused)
{
    const reltap_region *region;
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(reltap_cache_lookup(rig.cache, memory + page, 1, READ, &region), -ENOENT);
}

static void neither_side_hits_and_only_the_parent_deregisters(void **state)
{
    rig_open((reltap_cache_options){0});
    memory = map_pages(2);
    use(memory, page);
    const reltap_region *held = get(memory + page, page, READ);
    in_child(use_as_child, (void *)held, PATIENCE_SECONDS);
    in_child(close_as_child, NULL, PATIENCE_SECONDS);
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(use(memory + page, page), 4);
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(live(), 3);
    put(held);
    assert_int_equal(live(), 2);
}

static void a_child_that_ran_no_handler_hits_and_deregisters_nothing_either(void **state)
{
    if (EMULATED)
        skip_because("an emulator wipes no memory at a fork");
    rig_open((reltap_cache_options){0});
    memory = map_pages(2);
    use(memory, page);
    const reltap_region *held = get(memory + page, page, READ);
    in_bare_child(use_as_child, (void *)held);
    in_bare_child(close_as_child, NULL);
    in_bare_child(miss_at_once, NULL);
}

static void the_parent_keeps_the_regions_that_survive(void **state)
{
    rig_open((reltap_cache_options){0});
    memory = map_pages(2);
    rig.flags = RELTAP_REGION_SURVIVES_FORK;
    use(memory, page);
    rig.flags = 0;
    use(memory + page, page);
    in_child(miss_at_once, NULL, PATIENCE_SECONDS);
    assert_int_equal(use(memory, page), 1);
    assert_int_equal(use(memory + page, page), 3);
    map_again(memory, 1);
    assert_int_equal(use(memory, page), 4);
}

static pid_t by_number(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static int leave(void *unused)
{
    _exit(0);
}

static pid_t by_clone(void)
{
    return clone(leave, map_bytes(MIB) + MIB, SIGCHLD, NULL);
}

static void the_parent_of_a_fork_that_ran_no_handler_keeps_just_those_too(void **state)
{
    rig_open((reltap_cache_options){0});
    pid_t (*ways[])(void) = {by_number, by_clone, dlsym(RTLD_DEFAULT, "_Fork")};
    memory = map_pages(2);
    rig.flags = RELTAP_REGION_SURVIVES_FORK;
    use(memory, page);
    rig.flags = 0;
    for (size_t i = 0; i < COUNT(ways) && ways[i]; i++) {
        uint64_t key = use(memory + page, page);
        pid_t child = ways[i]();
        if (!child)
            _exit(0);
        assert_int_equal(waitpid(child, NULL, 0), child);
        assert_int_equal(use(memory, page), 1);
        assert_int_equal(use(memory + page, page), key + 1);
    }
}

static void hit_only_what_is_new(void *generations)
{
    uint64_t newest = rig.registered;
    for (size_t i = 0; i < 8; i++) {
        uint64_t key = use(memory + i * page, page);
        assert_true(key > newest);
        assert_int_equal(use(memory + i * page, page), key);
    }
    if (generations)
        in_child(hit_only_what_is_new, NULL, PATIENCE_SECONDS);
    assert_int_equal(reltap_close(rig.session), 0);
}

static atomic_int stop;
static pthread_mutex_t runtime = PTHREAD_MUTEX_INITIALIZER;

static void *keep_busy(void *lock)
{
    for (unsigned seed = lock != NULL; !stop;) {
        if (lock)
            pthread_mutex_lock(lock);
        use(memory + rand_r(&seed) % 8 * page, (1 + rand_r(&seed) % 2) * page);
        if (lock)
            pthread_mutex_unlock(lock);
    }
    return NULL;
}

static void lock_runtime(void)
{
    pthread_mutex_lock(&runtime);
}

static void unlock_runtime(void)
{
    pthread_mutex_unlock(&runtime);
}

/* One of the threads calls the cache under a lock that the program's own fork handler takes. */
static void children_of_a_busy_process_never_hang(void **state)
{
    rig_open((reltap_cache_options){.max_regions = 3, .max_bytes = 3 * page});
    memory = map_pages(9);
    pthread_t threads[2];
    threads[0] = spawn(keep_busy, NULL);
    threads[1] = spawn(keep_busy, &runtime);
    for (int i = 0; i < 60; i++)
        in_child(hit_only_what_is_new, i % 10 ? NULL : &i, PATIENCE_SECONDS);
    stop = true;
    join(threads[0]);
    join(threads[1]);
}

static atomic_int armed, forking, used;

static void stall_the_fork(void)
{
    if (!atomic_exchange(&armed, false))
        return;
    forking = true;
    await(&used, 1);
}

static void *use_during_the_fork(void *keys)
{
    await(&forking, 1);
    for (int i = 0; i < 2; i++)
        ((uint64_t *)keys)[i] = use(memory, page);
    used = true;
    return NULL;
}

static void do_nothing(void *unused)
{
}

static void nothing_is_hit_or_kept_while_a_fork_is_under_way(void **state)
{
    rig_open((reltap_cache_options){0});
    memory = map_pages(1);
    use(memory, page);
    uint64_t keys[2];
    pthread_t thread = spawn(use_during_the_fork, keys);
    armed = true;
    in_child(do_nothing, NULL, PATIENCE_SECONDS);
    join(thread);
    assert_true(keys[0] == 2 && keys[1] == 3);
    assert_int_equal(use(memory, page), 4);
    assert_int_equal(use(memory, page), 4);
}

static const reltap_region *held_at_fork;

static void tidy_up_in_child(void)
{
    if (!held_at_fork)
        return;
    reltap_cache_put(rig.cache, held_at_fork);
    reltap_cache_flush(rig.cache);
}

static void find_nothing_deregistered(void *unused)
{
    assert_int_equal(rig.deregistered, 0);
    assert_int_equal(use(memory, page), 3);
    assert_int_equal(use(memory, page), 3);
}

static void an_earlier_child_handler_deregisters_nothing_of_the_parents(void **state)
{
    rig_open((reltap_cache_options){0});
    memory = map_pages(2);
    use(memory, page);
    held_at_fork = get(memory + page, page, READ);
    in_child(find_nothing_deregistered, NULL, PATIENCE_SECONDS);
    put(held_at_fork);
    held_at_fork = NULL;
}

static bool child_handler_closes;

static void close_in_child(void)
{
    if (child_handler_closes)
        reltap_cache_close(rig.cache);
}

static void find_all_still_registered(void *unused)
{
    assert_int_equal(live(), 2);
}

static void closing_in_an_earlier_child_handler_spares_the_parents_regions(void **state)
{
    rig_open((reltap_cache_options){0});
    memory = map_pages(2);
    use(memory, page);
    get(memory + page, page, READ);
    child_handler_closes = true;
    in_child(find_all_still_registered, NULL, PATIENCE_SECONDS);
    child_handler_closes = false;
}

static bool handlers_use_the_cache;

static void use_in_handler(void)
{
    if (!handlers_use_the_cache)
        return;
    use(memory, page);
    map_again(memory, 1);
    reltap_cache_drain(rig.cache);
    use(memory, page);
}

static void miss_and_then_hit(void *unused)
{
    uint64_t newest = rig.registered;
    assert_int_equal(use(memory + page, page), newest + 1);
    assert_int_equal(use(memory + page, page), newest + 1);
    reltap_statistics process = {.size = sizeof process};
    assert_int_equal(reltap_get_statistics(rig.session, &process), 0);
    assert_int_equal(process.watches, statistics().regions);
}

static void handlers_from_before_and_after_reltaps_may_use_the_cache(void **state)
{
    rig_open((reltap_cache_options){0});
    pthread_atfork(use_in_handler, use_in_handler, use_in_handler);
    memory = map_pages(2);
    use(memory + page, page);
    handlers_use_the_cache = true;
    for (int i = 0; i < 130; i++) { /* a stall of a second in each would pass the test's timeout */
        in_child(miss_and_then_hit, NULL, PATIENCE_SECONDS);
        miss_and_then_hit(NULL);
    }
    handlers_use_the_cache = false;
}

int main(void)
{
    /* Registered before reltap's, so they run between it and the fork. */
    pthread_atfork(lock_runtime, unlock_runtime, unlock_runtime);
    pthread_atfork(stall_the_fork, NULL, tidy_up_in_child);
    pthread_atfork(use_in_handler, use_in_handler, use_in_handler);
    pthread_atfork(NULL, NULL, close_in_child);
    const struct CMUnitTest tests[] = {
        rig_test(neither_side_hits_and_only_the_parent_deregisters),
        rig_test(a_child_that_ran_no_handler_hits_and_deregisters_nothing_either),
        rig_test(the_parent_keeps_the_regions_that_survive),
        rig_test(the_parent_of_a_fork_that_ran_no_handler_keeps_just_those_too),
        rig_test(children_of_a_busy_process_never_hang),
        rig_test(nothing_is_hit_or_kept_while_a_fork_is_under_way),
        rig_test(an_earlier_child_handler_deregisters_nothing_of_the_parents),
        rig_test(closing_in_an_earlier_child_handler_spares_the_parents_regions),
        rig_test(handlers_from_before_and_after_reltaps_may_use_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
