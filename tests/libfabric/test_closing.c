/* The plugin's monitor across closing, fork and exit. */
#include "driving.h"

static void a_second_session_takes_over_from_the_first(void)
{
    open_all();
    struct plugin second = load_plugin("libfabric");
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "in use");
    char *buffer = cached_buffer();
    close_plugin(plugin);
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "in use");
    assert_false(hit(buffer));
    assert_soon(hit(buffer));
    assert_replacing_is_noticed(buffer);
}

static void a_domain_that_outlives_the_plugin_stops_caching(void)
{
    open_all();
    char *buffer = cached_buffer();
    close_plugin(plugin);
    assert_soon(standin->evictions == 1);
    assert_false(hit(buffer));
    assert_false(hit(buffer));

    plugin = load_plugin("libfabric");
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    assert_soon(hit(buffer));
    assert_replacing_is_noticed(buffer);
}

/* The stand-in opens no domain without a monitor, and neither do efa, opx and lpp. */
static void open_a_domain_that_caches_nothing(void)
{
    open_fabric();
    standin->open_domain();
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hit(buffer));
    assert_false(hit(buffer));
    standin->close_domain();
}

static void open_and_close_all_but_the_plugin(void)
{
    open_all();
    standin->close_domain();
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_null(standin->monitor);
}

static void later_domains_work_after_the_plugin_has_closed(void)
{
    size_t threads = count_entries("/proc/self/task");
    open_and_close_all_but_the_plugin();
    close_plugin(plugin);
    open_a_domain_that_caches_nothing();
#ifndef __SANITIZE_THREAD__ /* which starts a thread of its own */
    assert_soon(count_entries("/proc/self/task") == threads);
#endif
    (void)threads;
    exit(0); /* where the stand-in aborts if a monitor is still imported */
}

static void later_domains_work_while_coverage_is_short(void)
{
    setenv("RELTAP_SOURCES", "reloc,site", 1);
    need_source(listen_to_watched()->subscription, RELTAP_SOURCE_SITE);
    open_and_close_all_but_the_plugin();
    load(FIXTURE("like_go"), RTLD_NOW);
    open_a_domain_that_caches_nothing();
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "Go makes its own system calls");
}

static void a_libfabric_that_is_loaded_anew_keeps_its_own_monitor(void)
{
    open_and_close_all_but_the_plugin();
    unload(library);
    load_standin();
    close_plugin(plugin);
    assert_null(standin->monitor);
}

static void close_part(char part)
{
    if (part == 'p')
        close_plugin(plugin);
    else if (part == 'd')
        standin->close_domain();
    else if (part == 'f')
        assert_int_equal(fi_close(&fabric->fid), 0);
    else
        unload(library);
}

/* The plugin, the domain, the fabric and the library. Only the first order unloads the library. */
static void any_order_of_closing_works(void)
{
    static const char *const orders[] = {"dflp", "pdfl", "dpfl", "dfpl"};
    for (size_t round = 0; round < 40; round++) {
        load_standin();
        bool unloads = round < 8, fabric_first = !unloads && round & 4;
        if (fabric_first)
            open_fabric();
        plugin = load_plugin("libfabric");
        if (!fabric_first)
            open_fabric();
        standin->open_domain();
        char *buffer = cached_buffer();
        assert_replacing_is_noticed(buffer);
        munmap(buffer, BUFFER_SIZE);
        for (const char *part = orders[unloads ? 0 : 1 + round % 3]; *part; part++)
            close_part(*part);
        assert_int_equal(is_loaded(FIXTURE("fabric_standin")), !unloads);
    }
}

static void the_import_is_closed_before_exit(void)
{
    open_all();
    standin->close_domain();
    exit(0);
}

static void close_in_child(void *buffer)
{
    assert_false(hit(buffer));
#ifndef __SANITIZE_THREAD__                                /* which starts a thread of its own */
    assert_int_equal(count_entries("/proc/self/task"), 3); /* ".", ".." and itself */
#endif
    standin->close_domain();
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_null(standin->monitor);
    close_plugin(plugin);
}

static void fork_gives_neither_side_a_stale_hit(void)
{
    open_all();
    char *buffer = cached_buffer();
    in_child(close_in_child, buffer, 60);
    assert_false(hit(buffer));
    assert_soon(hit(buffer));
}

static void the_parent_keeps_pins_that_outlast_a_fork(void)
{
    open_all();
    standin->fork_status = 2;
    char *buffer = cached_buffer();
    in_child(close_in_child, buffer, 60);
    assert_true(hit(buffer));
}

static void a_shared_fabric_can_be_closed_as_often_as_it_was_opened(void)
{
    load_standin();
    standin->shares_fabric = true;
    plugin = load_plugin("libfabric");
    open_fabric();
    open_fabric();
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_null(standin->monitor);
}

static atomic_int forking, finished;

static void wait_for_the_other_thread(void)
{
    forking = true;
    await(&finished, 1);
}

static void *register_during_the_fork(void *buffer)
{
    await(&forking, 1);
    hit(buffer);
    hit((char *)buffer + 1);
    finished = true;
    return NULL;
}

static void do_nothing(void *unused)
{
}

/* As one does that wants a lock under which libfabric is called. */
static void an_earlier_fork_handler_may_wait_for_a_thread_in_libfabric(void)
{
    pthread_atfork(wait_for_the_other_thread, NULL, NULL);
    open_all();
    pthread_t thread = spawn(register_during_the_fork, cached_buffer());
    in_child(do_nothing, NULL, 60);
    join(thread);
}

static void *cache_after_the_main_thread(void *unused)
{
    sleep(3); /* reltap's threads ask more often whether to end */
    assert_replacing_is_noticed(cached_buffer());
    standin->close_domain(); /* the open fabric keeps the import and its thread */
    return NULL;
}

static void start_every_kind_of_thread(void)
{
    setenv("RELTAP_SOURCES", "all", 1);
    load_plugin("trace:file=/dev/null,writer=thread");
    open_all();
    spawn(cache_after_the_main_thread, NULL);
}

static void our_threads_end_with_the_programs_last_and_no_sooner(void)
{
#ifdef __SANITIZE_THREAD__
    give_up("ThreadSanitizer's own thread keeps the process alive");
#elif defined(__SANITIZE_ADDRESS__)
    give_up("LeakSanitizer blames cmocka for what the main thread's stack held");
#endif
    assert_ends_with_last_thread(start_every_kind_of_thread);
}

int main(void)
{
    unsetenv("FI_MR_CACHE_MONITOR");
    const struct CMUnitTest tests[] = {
        isolated(a_second_session_takes_over_from_the_first),
        isolated(a_domain_that_outlives_the_plugin_stops_caching),
        isolated(later_domains_work_after_the_plugin_has_closed),
        isolated(later_domains_work_while_coverage_is_short),
        isolated(a_libfabric_that_is_loaded_anew_keeps_its_own_monitor),
        isolated(any_order_of_closing_works),
        isolated(the_import_is_closed_before_exit),
        isolated(fork_gives_neither_side_a_stale_hit),
        isolated(the_parent_keeps_pins_that_outlast_a_fork),
        isolated(a_shared_fabric_can_be_closed_as_often_as_it_was_opened),
        isolated(an_earlier_fork_handler_may_wait_for_a_thread_in_libfabric),
        isolated(our_threads_end_with_the_programs_last_and_no_sooner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
