/* The plugin's monitor, driven by a stand-in for libfabric. */
#include "importing/loading.h"
#include "standin.h"

static void *library;
static struct standin *standin;
static struct fid_fabric *fabric;
static struct plugin plugin;

/* ThreadSanitizer cannot see the loader's lock, which orders a dlclose on the plugin's thread after
 * other threads' use of the link map. And it sleeps at each exit. */
RELTAP_API const char *__tsan_default_suppressions(void);
RELTAP_API const char *__tsan_default_options(void);

const char *__tsan_default_suppressions(void)
{
    return "race:ld-linux*.so";
}

const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

static void load_library(const char *path, uint32_t version)
{
    library = load(path, RTLD_NOW | RTLD_LOCAL);
    standin = dlsym(library, "standin");
    standin->version = version;
}

static void load_standin(void)
{
    load_library(FIXTURE("fabric_standin"), FI_VERSION(1, 14));
}

static void open_fabric(void)
{
    __typeof__(fi_fabric) *open = (__typeof__(open))dlsym(library, "fi_fabric");
    assert_int_equal(open(NULL, &fabric, NULL), 0);
}

static void open_all(void)
{
    load_standin();
    plugin = load_plugin("libfabric");
    open_fabric();
    standin->open_domain();
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
}

static bool hit(const char *buffer)
{
    return standin->hit(buffer, BUFFER_SIZE);
}

/* A notification that is on its way may cost a good entry its place. */
static char *cached_buffer(void)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hit(buffer));
    assert_soon(hit(buffer));
    return buffer;
}

/* With the lock held no notification gets through, so only `valid` can refuse. */
static void assert_replacing_is_noticed(char *buffer)
{
    pthread_mutex_lock(&standin->cache_lock);
    replace_buffer(buffer, 'b');
    assert_false(standin->hit_locked(buffer, BUFFER_SIZE));
    pthread_mutex_unlock(&standin->cache_lock);
}

static void assert_declines(const char *path, uint32_t version, const char *reason)
{
    plugin = load_plugin("libfabric");
    load_library(path, version);
    open_fabric();
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, reason);
    assert_state(load_plugin("libfabric"), RELTAP_PLUGIN_DECLINED, reason);
    assert_null(standin->monitor);
}

static void declines_1_13_and_names_it(void)
{
    assert_declines(FIXTURE("fabric_standin"), FI_VERSION(1, 13), "found libfabric 1.13");
}

static void declines_a_version_without_fi_open(void)
{
    assert_declines(FIXTURE("fabric_before_fi_open"), FI_VERSION(1, 9), "found libfabric 1.9");
}

static void declines_when_coverage_is_short(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    assert_declines(FIXTURE("fabric_standin"), FI_VERSION(2, 0), "coverage is short");
}

static void the_state_follows_the_fabric_and_the_domain(void)
{
    load_standin();
    plugin = load_plugin("libfabric");
    assert_state(plugin, RELTAP_PLUGIN_WAITING, "no fabric");
    assert_false(standin->initialised);
    open_fabric();
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
    standin->open_domain();
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    standin->close_domain();
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_state(plugin, RELTAP_PLUGIN_WAITING, "no fabric");
    assert_null(standin->monitor);
}

static void fi_fabric2_holds_the_import_once(void)
{
    load_standin();
    plugin = load_plugin("libfabric");
    int (*open)(void *, struct fid_fabric **, uint64_t, void *) = find(library, "fi_fabric2");
    assert_int_equal(open(NULL, &fabric, 0, NULL), 0);
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
    assert_int_equal(fi_close(&fabric->fid), 0);
    assert_null(standin->monitor);
}

static void a_release_under_the_cache_lock_is_refused_at_once(void)
{
    open_all();
    char *released = cached_buffer(), *kept = cached_buffer();
    assert_replacing_is_noticed(released);
    assert_true(hit(kept));
    assert_soon(hit(released));
    assert_replacing_is_noticed(released);
}

static void a_release_evicts_and_unwatches_with_no_further_call(void)
{
    open_all();
    char *buffer = cached_buffer();
    assert_int_equal(statistics().watches, 1);
    assert_int_equal(munmap(buffer + BUFFER_SIZE / 2, BUFFER_SIZE / 4), 0);
    assert_soon(standin->evictions == 1 && statistics().watches == 0);
}

static char *being_pinned;

/* It returns only when the release has been delivered, and found no entry. */
static void discard_and_wait(void)
{
    standin->after_pinning = NULL;
    discard_buffer(being_pinned, 'b');
    assert_soon(statistics().watches == 0);
}

static void a_release_between_pinning_and_entering_is_not_lost(void)
{
    open_all();
    being_pinned = map_buffer(NULL, 'a');
    standin->after_pinning = discard_and_wait;
    assert_false(hit(being_pinned));
    linger();
    assert_false(hit(being_pinned));
    assert_soon(hit(being_pinned));
}

static void pin_the_old_pages(char *buffer)
{
    assert_soon(statistics().watches == 0);
    assert_soon(hit(buffer));
}

/* The second buffer is not watched when its release is announced. */
static void a_pin_between_an_event_and_its_system_call_is_evicted(void)
{
    open_all();
    char *buffers[] = {cached_buffer(), map_buffer(NULL, 'a')};
    discard_around(buffers[0], pin_the_old_pages);
    assert_soon(statistics().watches == 0);
    discard_around(buffers[1], pin_the_old_pages);
    assert_false(hit(buffers[1]));
    assert_false(hit(buffers[0]));
}

static void registering_again_adds_no_watch(void)
{
    open_all();
    char *buffer = cached_buffer();
    for (size_t offset = 1; offset < BUFFER_SIZE; offset += 1000)
        assert_false(standin->hit(buffer + offset, BUFFER_SIZE - offset));
    assert_int_equal(statistics().watches, 1);
}

static void an_entry_that_shares_a_watch_is_never_left_unwatched(void)
{
    open_all();
    char *buffer = cached_buffer(), *tail = buffer + BUFFER_SIZE / 2;
    assert_false(standin->hit(tail, 100));
    assert_int_equal(munmap(buffer, BUFFER_SIZE / 4), 0);
    assert_soon(statistics().watches == 0);
    assert_int_equal(madvise(tail, BUFFER_SIZE / 4, MADV_DONTNEED), 0);
    assert_false(standin->hit(tail, 100));
}

static void no_release_is_lost_when_too_many_are_pending(void)
{
    char *buffers[100];
    open_all();
    for (size_t i = 0; i < 100; i++)
        buffers[i] = cached_buffer();
    pthread_mutex_lock(&standin->cache_lock);
    for (size_t i = 0; i < 100; i++)
        replace_buffer(buffers[i], 'b');
    for (size_t i = 0; i < 100; i++)
        assert_false(standin->hit_locked(buffers[i], BUFFER_SIZE));
    pthread_mutex_unlock(&standin->cache_lock);
    assert_soon(hit(buffers[99]));
}

static void stops_vouching_while_coverage_is_lost(void)
{
    setenv("RELTAP_SOURCES", "reloc,site", 1);
    need_source(listen_to_watched()->subscription, RELTAP_SOURCE_SITE);
    open_all();
    char *buffer = cached_buffer();
    void *go = load(FIXTURE("like_go"), RTLD_NOW);
    assert_false(hit(buffer));
    assert_false(hit(buffer));
    assert_int_equal(state_of(plugin), RELTAP_PLUGIN_DECLINED);

    unload(go);
    open_fabric();
    assert_soon(hit(buffer) && state_of(plugin) == RELTAP_PLUGIN_ACTIVE);
}

static void need_kernel_source(void)
{
    need_source(listen_to_watched()->subscription, RELTAP_SOURCE_KERNEL);
}

/* As Go does it, unseen by any hook. */
static void discard_inline(char *buffer)
{
    assert_int_equal(inline_syscall(SYS_madvise, (long)buffer, BUFFER_SIZE, MADV_DONTNEED, 0, 0, 0),
                     0);
}

static void resumes_on_the_kernel_source_and_waits_for_its_events(void)
{
    open_all();
    char *buffer = cached_buffer();
    load(FIXTURE("like_go"), RTLD_NOW);
    need_kernel_source();
    for (int round = 0; round < 200; round++) {
        assert_soon(hit(buffer));
        discard_inline(buffer);
        assert_false(hit(buffer));
    }
}

static void caches_nothing_that_the_kernel_source_cannot_take(void)
{
    setenv("RELTAP_SOURCES", "reloc,kernel", 1);
    need_kernel_source();
    open_all();
    const char *unmapped = (const char *)BUFFER_SIZE;
    assert_false(hit(unmapped));
    assert_false(hit(unmapped));
    assert_int_equal(statistics().watches, 0);
}

static void *release_and_look_up(void *unused)
{
    char *buffer = map_buffer(NULL, 'a');
    for (int round = 0; round < 2000; round++) {
        assert_false(hit(buffer));
        hit(buffer);
        assert_int_equal(madvise(buffer, BUFFER_SIZE, MADV_DONTNEED), 0);
    }
    return NULL;
}

static void threads_get_no_stale_hit_while_sessions_come_and_go(void)
{
    pthread_t threads[3];
    open_all();
    for (size_t i = 0; i < 3; i++)
        threads[i] = spawn(release_and_look_up, NULL);
    for (int round = 0; round < 20; round++) {
        struct plugin next = load_plugin("libfabric");
        close_plugin(plugin);
        plugin = next;
    }
    for (size_t i = 0; i < 3; i++)
        join(threads[i]);
}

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
        isolated(declines_1_13_and_names_it),
        isolated(declines_a_version_without_fi_open),
        isolated(declines_when_coverage_is_short),
        isolated(the_state_follows_the_fabric_and_the_domain),
        isolated(fi_fabric2_holds_the_import_once),
        isolated(a_release_under_the_cache_lock_is_refused_at_once),
        isolated(a_release_evicts_and_unwatches_with_no_further_call),
        isolated(a_release_between_pinning_and_entering_is_not_lost),
        isolated(a_pin_between_an_event_and_its_system_call_is_evicted),
        isolated(registering_again_adds_no_watch),
        isolated(an_entry_that_shares_a_watch_is_never_left_unwatched),
        isolated(no_release_is_lost_when_too_many_are_pending),
        isolated(stops_vouching_while_coverage_is_lost),
        isolated(resumes_on_the_kernel_source_and_waits_for_its_events),
        isolated(caches_nothing_that_the_kernel_source_cannot_take),
        isolated(threads_get_no_stale_hit_while_sessions_come_and_go),
        isolated(a_second_session_takes_over_from_the_first),
        isolated(a_domain_that_outlives_the_plugin_stops_caching),
        isolated(later_domains_work_after_the_plugin_has_closed),
        isolated(later_domains_work_while_coverage_is_short),
        isolated(a_libfabric_that_is_loaded_anew_keeps_its_own_monitor),
        isolated(any_order_of_closing_works),
        isolated(the_import_is_closed_before_exit),
        isolated(fork_gives_neither_side_a_stale_hit),
        isolated(a_shared_fabric_can_be_closed_as_often_as_it_was_opened),
        isolated(an_earlier_fork_handler_may_wait_for_a_thread_in_libfabric),
        isolated(our_threads_end_with_the_programs_last_and_no_sooner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
