/* The ucx plugin, on a real registration cache. UCX reads its settings as it loads, so it is
 * CMakeLists.txt that turns its own hooks off. */
#include "importing/loading.h"
#include "importing/rcache.h"

#include <ucm/api/ucm.h>

static char after_munmap(void)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_int_equal(read_through_rcache(buffer), 'a');
    replace_buffer(buffer, 'b');
    return read_through_rcache(buffer);
}

static char after_free(void)
{
    char *buffer = allocate_buffer('a');
    uintptr_t address = (uintptr_t)buffer;
    assert_int_equal(read_through_rcache(buffer), 'a');
    free(buffer);
    buffer = allocate_buffer('b');
    assert_int_equal((uintptr_t)buffer, address);
    return read_through_rcache(buffer);
}

static bool hits(const char *buffer)
{
    int before = registrations;
    read_through_rcache((char *)buffer);
    return registrations == before;
}

static char *cached_buffer(void)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hits(buffer));
    assert_true(hits(buffer));
    return buffer;
}

static struct plugin open_all(void)
{
    struct plugin plugin = load_plugin("ucx");
    assert_state(plugin, RELTAP_PLUGIN_WAITING, "");
    assert_true(open_rcache());
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    return plugin;
}

static void a_silent_source_gives_stale_bytes(void)
{
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    assert_true(open_rcache());
    assert_int_equal(after_munmap(), 'a');
    assert_int_equal(after_free(), 'a');
}

static void the_cache_hits_and_gives_the_right_bytes(void)
{
    open_all();
    char *kept = cached_buffer();
    assert_int_equal(after_munmap(), 'b');
    assert_int_equal(after_free(), 'b');
    assert_true(hits(kept));
}

static void passes_the_self_test_of_ucx(void)
{
    open_all();
    assert_int_equal(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED), UCS_OK);
}

static void a_release_of_everything_empties_the_cache(void)
{
    struct plugin plugin = open_all();
    char *buffer = cached_buffer();
    assert_int_equal(reltap_report_release(plugin.session, NULL, UINT64_MAX, 0), 0);
    assert_false(hits(buffer));
    assert_true(hits(buffer));
}

static int lookups;

static int count_lookup(const void *address, Dl_info *info, const reltap_link *link)
{
    lookups++;
    return ((__typeof__(dladdr) *)link->next)(address, info);
}

static void discard(char *buffer)
{
    after_pinning = NULL;
    discard_buffer(buffer, 'b');
}

/* UCX starts each use of the loader with dladdr. */
static void a_release_while_pinning_is_queued_without_the_loader(void)
{
    open_all();
    hook_typed("dladdr", (void *)count_lookup, 2);
    char *buffer = map_buffer(NULL, 'a');
    after_pinning = discard;
    assert_int_equal(read_through_rcache(buffer), 'a');
    assert_int_equal(read_through_rcache(buffer), 'b');
    assert_int_equal(lookups, 0);
}

static void pin_the_old_pages(char *buffer)
{
    assert_int_equal(read_through_rcache(buffer), 'a');
}

static void a_pin_between_an_event_and_its_system_call_is_evicted(void)
{
    open_all();
    char *buffer = cached_buffer();
    discard_around(buffer, pin_the_old_pages);
    assert_int_equal(read_through_rcache(buffer), 'b');
}

static void declines_when_coverage_is_short(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    struct plugin plugin = load_plugin("ucx");
    assert_false(open_rcache());
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "coverage is short");
}

static void caches_only_what_no_other_process_can_cut_unseen(void)
{
    open_all();
    assert_cuts_are_noticed(hits, false);
}

static void a_child_does_not_hit_its_parents_pin(void)
{
    open_all();
    assert_child_misses(hits, cached_buffer());
}

static void stays_and_caches_nothing_where_go_came_first(void)
{
    load(FIXTURE("like_go"), RTLD_NOW);
    struct plugin plugin = load_plugin("ucx");
    assert_true(open_rcache());
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hits(buffer));
    assert_false(hits(buffer));
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "coverage is short");
}

static void caches_nothing_while_coverage_is_lost(void)
{
    struct plugin plugin = open_all();
    char *buffer = cached_buffer();
    void *go = load(FIXTURE("like_go"), RTLD_NOW);
    assert_false(hits(buffer));
    assert_false(hits(buffer));
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "Go");

    unload(go);
    close_rcache();
    assert_true(open_rcache());
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    cached_buffer();
}

static void every_reopening_works_and_every_close_undoes(void)
{
    for (int round = 0; round < 10; round++) {
        struct plugin plugin = open_all();
        assert_int_equal(after_munmap(), 'b');
        close_rcache();
        assert_state(plugin, RELTAP_PLUGIN_READY, "");
        close_plugin(plugin);
        assert_false(open_rcache());
    }
}

static void a_second_session_takes_over_from_the_first(void)
{
    struct plugin first = open_all(), second = load_plugin("ucx");
    close_plugin(first);
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "in use");
    cached_buffer();
    assert_int_equal(after_free(), 'b');
}

static void ignore_event(ucm_event_type_t type, ucm_event_t *event, void *argument)
{
}

static void is_in_use_until_the_last_handler_goes(void)
{
    open_all();
    assert_int_equal(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, ignore_event, NULL), UCS_OK);
    struct plugin second = load_plugin("ucx");
    close_rcache();
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "in use");
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, ignore_event, NULL);
    assert_state(second, RELTAP_PLUGIN_READY, "no handler");
}

static void keep_last_error(uint32_t level, const char *message, void *kept)
{
    if (level == RELTAP_LOG_ERROR)
        snprintf(kept, 256, "%s", message);
}

static void a_cache_that_is_left_with_no_source_stays_empty(void)
{
    char error[256] = "";
    reltap_session_options options = {sizeof options, .log = keep_last_error, .log_data = error};
    reltap_session *own;
    assert_ok(reltap_open(&options, &own));
    assert_ok(reltap_load_plugin(own, "ucx", NULL));
    assert_true(open_rcache());
    char *buffer = cached_buffer();
    assert_ok(reltap_close(own));
    assert_false(hits(buffer));
    assert_false(hits(buffer));
    assert_contains(error, "outlives the ucx plugin");
}

static void outlive_the_plugin(void)
{
    struct plugin plugin = open_all();
    cached_buffer();
    close_plugin(plugin);
    cached_buffer();
    assert_int_equal(after_munmap(), 'b');
}

static void a_cache_that_outlives_the_plugin_goes_back_to_the_hooks_of_ucx(void **state)
{
    struct outcome run =
        run_shell("env -u UCX_MEM_MMAP_HOOK_MODE " PROGRAM("test_ucx") " outlive_the_plugin");
    assert_string_equal(run.err, "");
    assert_int_equal(run.status, 0);
}

static void serves_an_unmodified_program(void **state)
{
    assert_string_equal(run_shell(PROGRAM("ucx_unmodified")).out, "no cache\n");
    struct outcome run = run_shell(PATCH_AUDIT " run --plugin ucx -- " PROGRAM("ucx_unmodified"));
    assert_string_equal(run.out, "b\n");
    assert_int_equal(run.status, 0);
}

/* UCX names the kind of each hook that it installs. */
static void falls_back_on_the_default_hooks_of_ucx(void **state)
{
    struct outcome run = run_shell("env -u UCX_MEM_MMAP_HOOK_MODE RELTAP_SOURCES=reloc "
                                   "UCX_MEM_LOG_LEVEL=debug timeout 60 " PATCH_AUDIT
                                   " run --plugin ucx -- " PROGRAM("ucx_unmodified") " 2>&1");
    assert_contains(run.out, "installing bistro hook for munmap");
    assert_contains(run.out, "\nb\n");
    assert_int_equal(run.status, 0);
}

static int events_heard;

static void count_event(ucm_event_type_t type, ucm_event_t *event, void *buffer)
{
    events_heard += event->vm_unmapped.address == buffer;
}

static void only_registered_memory_is_passed_on_until_another_handler_listens(void)
{
    open_all();
    char *buffer = map_buffer(NULL, 'a');
    uint64_t deliveries = statistics().deliveries;
    replace_buffer(buffer, 'b');
    assert_int_equal(statistics().deliveries, deliveries);
    assert_int_equal(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, count_event, buffer), UCS_OK);
    replace_buffer(buffer, 'c');
    assert_int_equal(events_heard, 1);
    read_through_rcache(buffer);
    replace_buffer(buffer, 'd');
    assert_int_equal(events_heard, 2);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "outlive_the_plugin") == 0) {
        outlive_the_plugin();
        return 0;
    }
    const struct CMUnitTest tests[] = {
        isolated(a_silent_source_gives_stale_bytes),
        isolated(the_cache_hits_and_gives_the_right_bytes),
        isolated(passes_the_self_test_of_ucx),
        isolated(only_registered_memory_is_passed_on_until_another_handler_listens),
        isolated(a_release_of_everything_empties_the_cache),
        isolated(a_release_while_pinning_is_queued_without_the_loader),
        isolated(a_pin_between_an_event_and_its_system_call_is_evicted),
        isolated(declines_when_coverage_is_short),
        isolated(caches_only_what_no_other_process_can_cut_unseen),
        isolated(a_child_does_not_hit_its_parents_pin),
        isolated(stays_and_caches_nothing_where_go_came_first),
        isolated(caches_nothing_while_coverage_is_lost),
        isolated(every_reopening_works_and_every_close_undoes),
        isolated(a_second_session_takes_over_from_the_first),
        isolated(is_in_use_until_the_last_handler_goes),
        isolated(a_cache_that_is_left_with_no_source_stays_empty),
        cmocka_unit_test(a_cache_that_outlives_the_plugin_goes_back_to_the_hooks_of_ucx),
        cmocka_unit_test(serves_an_unmodified_program),
        cmocka_unit_test(falls_back_on_the_default_hooks_of_ucx),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
