/* When the plugin's monitor is imported, and which hits it refuses. */
#include "driving.h"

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

static void declines_a_version_that_was_never_read(void)
{
    assert_declines(FIXTURE("fabric_standin"), FI_VERSION(2, 99), "found libfabric 2.99");
}

static void declines_a_provider_that_does_not_ask_at_every_hit(void)
{
    plugin = load_plugin("libfabric");
    load_library(FIXTURE("fabric_standin"), FI_VERSION(1, 19));
    static const char *const providers[] = {"opx", "cxi", "verbs2", "future;ofi_rxm"};
    for (size_t i = 0; i < COUNT(providers); i++) {
        open_fabric_of(providers[i]);
        assert_state(plugin, RELTAP_PLUGIN_DECLINED, providers[i]);
        assert_null(standin->monitor);
    }
    open_fabric_of("shm");
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "an earlier fabric's provider");
    assert_null(standin->monitor);
}

static void caches_nothing_of_such_a_provider_that_comes_after_the_import(void)
{
    open_all();
    open_fabric_of("opx");
    cached_buffer();
    standin->pins_unseen = true;
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hit(buffer));
    assert_false(hit(buffer));
}

static void leaves_a_compiled_in_choice_in_place(void)
{
    load_standin();
    plugin = load_plugin("libfabric");
    standin->monitor_help = "... kernel module. kdreg2 is the default if available on the system.";
    open_fabric();
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "built with a choice");
    standin->monitor_help = "... module. Userfaultfd is the default if available on the system.";
    open_fabric();
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
}

static void a_release_costs_one_miss_however_late_the_thread_is(void)
{
    open_all();
    char *buffer = cached_buffer();
    for (int round = 0; round < 500; round++) {
        discard_buffer(buffer, 'b');
        assert_false(hit(buffer));
        assert_true(hit(buffer));
    }
}

static void caches_only_what_no_other_process_can_cut_unseen(void)
{
    open_all();
    assert_cuts_are_noticed(hit, true);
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
    assert_false(hit(buffer));
    assert_false(hit(buffer));
}

/* The second buffer is not watched when its release is announced. */
static void a_pin_between_an_event_and_its_system_call_is_not_cached(void)
{
    open_all();
    char *buffers[] = {cached_buffer(), map_buffer(NULL, 'a')};
    for (size_t i = 0; i < COUNT(buffers); i++) {
        discard_around(buffers[i], pin_the_old_pages);
        assert_false(hit(buffers[i]));
        assert_true(hit(buffers[i]));
    }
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
        replace_buffer(buffer, 'a'); /* the kernel source trusts those pages no more */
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

int main(void)
{
    unsetenv("FI_MR_CACHE_MONITOR");
    const struct CMUnitTest tests[] = {
        isolated(declines_1_13_and_names_it),
        isolated(declines_a_version_without_fi_open),
        isolated(declines_a_version_that_was_never_read),
        isolated(declines_a_provider_that_does_not_ask_at_every_hit),
        isolated(caches_nothing_of_such_a_provider_that_comes_after_the_import),
        isolated(leaves_a_compiled_in_choice_in_place),
        isolated(a_release_costs_one_miss_however_late_the_thread_is),
        isolated(caches_only_what_no_other_process_can_cut_unseen),
        isolated(declines_when_coverage_is_short),
        isolated(the_state_follows_the_fabric_and_the_domain),
        isolated(fi_fabric2_holds_the_import_once),
        isolated(a_release_under_the_cache_lock_is_refused_at_once),
        isolated(a_release_evicts_and_unwatches_with_no_further_call),
        isolated(a_release_between_pinning_and_entering_is_not_lost),
        isolated(a_pin_between_an_event_and_its_system_call_is_not_cached),
        isolated(registering_again_adds_no_watch),
        isolated(an_entry_that_shares_a_watch_is_never_left_unwatched),
        isolated(no_release_is_lost_when_too_many_are_pending),
        isolated(stops_vouching_while_coverage_is_lost),
        isolated(resumes_on_the_kernel_source_and_waits_for_its_events),
        isolated(caches_nothing_that_the_kernel_source_cannot_take),
        isolated(threads_get_no_stale_hit_while_sessions_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
