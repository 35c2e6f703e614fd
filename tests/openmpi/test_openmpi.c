/* The openmpi plugin and the MCA component, on a real registration cache of Open MPI's. */
#include "grdma.h"
#include "importing/loading.h"

#include <opal/memoryhooks/memory.h>
#include <opal/memoryhooks/memory_internal.h>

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

static char after_munmap(void)
{
    char *buffer = cached_buffer();
    replace_buffer(buffer, 'b');
    return read_through_rcache(buffer);
}

static struct plugin open_all(void)
{
    struct plugin plugin = load_plugin("openmpi");
    assert_state(plugin, RELTAP_PLUGIN_WAITING, "");
    assert_int_equal(statistics().subscriptions, 0);
    open_rcache();
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    return plugin;
}

static void a_silent_hook_gives_stale_bytes(void)
{
    setenv("OMPI_MCA_memory", "^patcher", 1);
    opal_mem_hooks_set_support(OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT);
    open_rcache();
    assert_int_equal(after_munmap(), 'a');
    close_rcache();
}

static void a_wide_or_late_report_retires_a_registration_in_use(void)
{
    struct plugin plugin = open_all();
    static const uint32_t flags[] = {RELTAP_FLAG_CONSERVATIVE, RELTAP_FLAG_LATE};
    for (size_t i = 0; i < 2 * COUNT(flags); i++) {
        char *buffer = cached_buffer();
        void *in_use = hold_registration(buffer);
        assert_ok(i < 2 ? reltap_report_release(plugin.session, buffer, BUFFER_SIZE, flags[i])
                        : reltap_report_release(plugin.session, NULL, UINT64_MAX, flags[i - 2]));
        drop_registration(in_use);
        assert_false(hits(buffer));
    }
    close_rcache();
}

static void a_release_spares_the_entries_next_to_it(void)
{
    open_all();
    char *three = mmap(NULL, 3 * (size_t)BUFFER_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < 3; i++)
        assert_false(hits(three + i * BUFFER_SIZE));
    discard_buffer(three + BUFFER_SIZE, 'b');
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(hits(three + i * BUFFER_SIZE), i != 1);
}

static void caches_only_what_no_other_process_can_cut_unseen(void)
{
    open_all();
    assert_cuts_are_noticed(hits, true);
}

static void a_child_does_not_hit_its_parents_pin(void)
{
    open_all();
    assert_child_misses(hits, cached_buffer());
}

static void stays_and_caches_nothing_where_go_came_first(void)
{
    load(FIXTURE("like_go"), RTLD_NOW);
    struct plugin plugin = load_plugin("openmpi");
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
    load(FIXTURE("like_go"), RTLD_NOW);
    for (int i = 0; i < 3; i++)
        assert_false(hits(buffer));
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "Go");
    close_rcache();
}

static void discard(char *buffer)
{
    after_pinning = NULL;
    discard_buffer(buffer, 'b');
}

static void a_release_between_pinning_and_entering_is_not_lost(void)
{
    open_all();
    char *buffer = map_buffer(NULL, 'a');
    after_pinning = discard;
    assert_int_equal(read_through_rcache(buffer), 'a');
    assert_int_equal(read_through_rcache(buffer), 'b');
    assert_true(hits(buffer));
    close_rcache();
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
    close_rcache();
}

static void a_cache_that_outlives_the_plugin_goes_back_to_the_patcher(void)
{
    struct plugin first = open_all(), second = load_plugin("openmpi");
    close_plugin(first);
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "in use");
    assert_int_equal(after_munmap(), 'b');
    close_plugin(second);
    assert_int_equal(after_munmap(), 'b');
    close_rcache();
}

static void with_no_patcher_to_go_back_to_nothing_is_cached(void)
{
    setenv("OMPI_MCA_memory", "^patcher", 1);
    struct plugin plugin = open_all();
    char *buffer = cached_buffer();
    close_plugin(plugin);
    assert_false(hits(buffer));
    assert_false(hits(buffer));
    close_rcache();
}

static void says_so_when_the_patcher_came_first_and_joins_it_if_told(void)
{
    open_rcache();
    assert_state(load_plugin("openmpi"), RELTAP_PLUGIN_DECLINED, "lost the import");
    assert_state(load_plugin("openmpi:now"), RELTAP_PLUGIN_ACTIVE, "in use");
    char *buffer = cached_buffer();
    assert_int_equal(syscall(SYS_munmap, buffer, BUFFER_SIZE), 0);
    assert_int_equal(read_through_rcache(map_buffer(buffer, 'b')), 'b');
    close_rcache();
}

static int calls_heard;

static void count_call(void *address, size_t length, void *buffer, bool from_allocator)
{
    calls_heard += address == buffer;
}

static void only_registered_memory_is_passed_on_until_another_listens(void)
{
    open_all();
    char *buffer = map_buffer(NULL, 'a');
    uint64_t deliveries = statistics().deliveries;
    replace_buffer(buffer, 'b');
    assert_int_equal(statistics().deliveries, deliveries);
    assert_int_equal(opal_mem_hooks_register_release(count_call, buffer), 0);
    replace_buffer(buffer, 'c');
    assert_int_equal(calls_heard, 1);
}

#define JOB PROGRAM("openmpi_unmodified")
#define UNDER_MPI PATCH_AUDIT " run --mpi -- " JOB
#define WITH_COMPONENT                                                                             \
    "OMPI_MCA_mca_base_component_path=$(ompi_info --path pkglibdir | awk '{print $2}'):" BUILD_DIR \
    "/lib/reltap/openmpi "
#define HEARD_BY_ALL "new a 1, munmap b 1, free b 1, "
#define BY_RELTAP HEARD_BY_ALL "syscall b 1, "
#define BY_THE_PATCHER HEARD_BY_ALL "syscall a 0, "

static void assert_job(const char *command, const char *out, const char *err)
{
    struct outcome job = run_shell("%s syscall", command);
    if (*err)
        assert_contains(job.err, err);
    else
        assert_string_equal(job.err, "");
    assert_string_equal(job.out, out);
    assert_int_equal(job.status, 0);
}

static void the_cache_hits_as_with_the_patcher_and_hears_more(void **state)
{
    assert_job(JOB, BY_THE_PATCHER, "");
    assert_job(UNDER_MPI, BY_RELTAP, "");
    assert_job("OMPI_MCA_memory=^patcher " UNDER_MPI, BY_RELTAP, "");
}

static void the_patcher_runs_and_is_told_where_coverage_is_short(void **state)
{
    assert_job("RELTAP_SOURCES=reloc " UNDER_MPI, BY_RELTAP,
               "not feeding Open MPI: coverage is short");
    assert_job("RELTAP_SOURCES=none " UNDER_MPI, BY_THE_PATCHER, "the sources are set to none");
}

static void the_users_choice_of_component_runs_and_is_told(void **state)
{
    assert_job("OMPI_MCA_memory=patcher " UNDER_MPI, BY_RELTAP, "'memory' is set to patcher");
    assert_job("OMPI_MCA_memory=^reltap " UNDER_MPI, BY_RELTAP, "'memory' is set to ^reltap");
}

static void the_component_does_the_same_with_no_preload(void **state)
{
    assert_job(WITH_COMPONENT JOB, BY_RELTAP, "");
    assert_job(WITH_COMPONENT UNDER_MPI, BY_RELTAP, "");
    assert_job(WITH_COMPONENT "OMPI_MCA_memory_reltap_report=1 " JOB, BY_RELTAP,
               "Open MPI: fed by reltap, ");
    assert_job(WITH_COMPONENT "RELTAP_SOURCES=reloc " JOB, BY_RELTAP,
               "not feeding Open MPI: coverage is short");
}

static void the_component_loads_through_a_link_from_a_moved_tree(void **state)
{
    const char *folder = scratch_dir();
    run_shell("cd %s && cp -a " BUILD_DIR "/lib moved && mkdir -p .openmpi/components && "
              "ln -s $PWD/moved/reltap/openmpi/*.so .openmpi/components",
              folder);
    struct outcome job = run_shell("HOME=%s RELTAP_LOG=info " JOB " syscall", folder);
    assert_string_equal(job.out, BY_RELTAP);
    assert_contains(job.err, "/moved/reltap/openmpi.so");
}

static void jobs_outlive_a_component_that_the_settings_name(void **state)
{
    char command[512];
    snprintf(command, sizeof command, "HOME=%s/user " JOB, scratch_dir());
    run_shell(
        "cd %s && mkdir -p user/.openmpi && ln -s " BUILD_DIR "/lib lib && "
        "own=$(ompi_info --path pkglibdir | awk '{print $2}') && echo "
        "mca_base_component_path = $own:$PWD/lib/reltap/openmpi >user/.openmpi/mca-params.conf",
        scratch_dir());
    assert_job(command, BY_RELTAP, "");
    run_shell("rm %s/lib", scratch_dir());
    assert_job(command, BY_THE_PATCHER, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_silent_hook_gives_stale_bytes),
        isolated(a_wide_or_late_report_retires_a_registration_in_use),
        isolated(a_release_spares_the_entries_next_to_it),
        isolated(caches_only_what_no_other_process_can_cut_unseen),
        isolated(a_child_does_not_hit_its_parents_pin),
        isolated(stays_and_caches_nothing_where_go_came_first),
        isolated(caches_nothing_while_coverage_is_lost),
        isolated(a_release_between_pinning_and_entering_is_not_lost),
        isolated(a_pin_between_an_event_and_its_system_call_is_evicted),
        isolated(a_cache_that_outlives_the_plugin_goes_back_to_the_patcher),
        isolated(with_no_patcher_to_go_back_to_nothing_is_cached),
        isolated(only_registered_memory_is_passed_on_until_another_listens),
        isolated(says_so_when_the_patcher_came_first_and_joins_it_if_told),
        cmocka_unit_test(the_cache_hits_as_with_the_patcher_and_hears_more),
        cmocka_unit_test(the_patcher_runs_and_is_told_where_coverage_is_short),
        cmocka_unit_test(the_users_choice_of_component_runs_and_is_told),
        cmocka_unit_test(the_component_loads_through_a_link_from_a_moved_tree),
        cmocka_unit_test(jobs_outlive_a_component_that_the_settings_name),
        cmocka_unit_test(the_component_does_the_same_with_no_preload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
