/* When the plugin imports into the real libfabric, and when it stands aside. */
#include "api.h"
#include "importing/loading.h"

static void close_fabric(struct fid_fabric *fabric)
{
    assert_int_equal(fi_close(&fabric->fid), 0);
}

static void imports_through_every_version_of_fi_fabric(void)
{
    static const char *const versions[] = {"FABRIC_1.0", "FABRIC_1.1"};
    struct plugin plugin = load_plugin("libfabric");
    void *library = load_libfabric();
    for (size_t i = 0; i < 2; i++) {
        __typeof__(fi_fabric) *open = (__typeof__(open))dlvsym(library, "fi_fabric", versions[i]);
        assert_non_null(open);
        assert_state(plugin, RELTAP_PLUGIN_WAITING, "");
        struct fid_fabric *fabric = open_shm_fabric(library, open);
        assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
        assert_true(has_imported_monitor(library));
        close_fabric(fabric);
        assert_false(has_imported_monitor(library));
    }
}

static void the_import_lasts_until_the_last_fabric_closes(void)
{
    struct plugin plugins[] = {load_plugin("libfabric"), load_plugin("libfabric")};
    void *library = load_libfabric();
    struct fid_fabric *first = open_shm_fabric(library, NULL);
    struct fid_fabric *second = open_shm_fabric(library, NULL);
    close_fabric(first);
    assert_true(has_imported_monitor(library));
    close_fabric(second);
    assert_false(has_imported_monitor(library));
    assert_state(plugins[1], RELTAP_PLUGIN_WAITING, "");
}

static void a_fabric_that_fails_to_open_holds_nothing(void)
{
    struct plugin plugin = load_plugin("libfabric");
    void *library = load_libfabric();
    struct fid_fabric *fabric = NULL;
    __typeof__(fi_fabric) *open = (__typeof__(open))dlsym(library, "fi_fabric");
    assert_int_equal(open(NULL, &fabric, NULL), -FI_EINVAL);
    assert_state(plugin, RELTAP_PLUGIN_WAITING, "");
    assert_false(has_imported_monitor(library));
}

static void imports_at_once_where_a_fabric_is_open_already(void)
{
    void *library = load_libfabric();
    struct fid_fabric *fabric = open_shm_fabric(library, NULL);
    struct plugin plugin = load_plugin("libfabric");
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
    assert_true(has_imported_monitor(library));
    close_plugin(plugin);
    assert_true(has_imported_monitor(library)); /* for the fabric's later domains */
    close_fabric(fabric);
}

static void initialises_libfabric_early_only_when_told(void)
{
    void *library = load_libfabric();
    assert_state(load_plugin("libfabric"), RELTAP_PLUGIN_WAITING, "");
    assert_state(load_plugin("libfabric:now"), RELTAP_PLUGIN_READY, "imported");
    assert_true(has_imported_monitor(library));
}

static void leaves_another_importer_in_place(void)
{
    struct plugin plugin = load_plugin("libfabric");
    void *library = load_libfabric();
    struct fid *other = import_silent_monitor(library);
    close_fabric(open_shm_fabric(library, NULL));
    assert_state(plugin, RELTAP_PLUGIN_DECLINED, "lost the import: another monitor");
    close_plugin(plugin);
    assert_true(has_imported_monitor(library));
    fi_close(other);
    assert_state(load_plugin("libfabric"), RELTAP_PLUGIN_READY, "imported");
}

static void honours_the_choice_of_another_monitor(void)
{
    static const char *const choices[] = {"disabled", "memhooks", "userfaultfd"};
    struct plugin plugin = load_plugin("libfabric");
    void *library = load_libfabric();
    for (size_t i = 0; i < 3; i++) {
        setenv("FI_MR_CACHE_MONITOR", choices[i], 1);
        struct fid_fabric *fabric = open_shm_fabric(library, NULL);
        assert_state(plugin, RELTAP_PLUGIN_DECLINED, choices[i]);
        assert_false(has_imported_monitor(library));
        close_fabric(fabric);
    }
}

static void imports_again_after_libfabric_was_unloaded(void)
{
    struct plugin plugin = load_plugin("libfabric");
    for (int round = 0; round < 4; round++) {
        void *library = load_libfabric();
        struct fid_fabric *fabric = open_shm_fabric(library, NULL);
        assert_true(has_imported_monitor(library));
        close_fabric(fabric);
        unload(library);
        if (round == 1) {
            close_plugin(plugin);
            plugin = load_plugin("libfabric");
        }
        assert_false(is_loaded("libfabric.so.1"));
    }
}

static void assert_prints(const char *command, const char *expected)
{
    struct outcome run = run_shell("%s", command);
    assert_string_equal(run.err, "");
    assert_string_equal(run.out, expected);
    assert_int_equal(run.status, 0);
}

#define WITH_PLUGIN PATCH_AUDIT " run --plugin libfabric -- "

static void imports_in_an_unmodified_program(void **state)
{
    assert_prints(PROGRAM("fabric_linked"), "alone\n");
    assert_prints(WITH_PLUGIN PROGRAM("fabric_linked"), "imported\n");
    assert_prints(WITH_PLUGIN PROGRAM("fabric_loaded_later"), "imported\n");
}

static void waits_for_the_program_to_set_its_variables(void **state)
{
    struct outcome run = run_shell(WITH_PLUGIN PROGRAM("fabric_linked") " disabled");
    assert_string_equal(run.out, "alone\n");
    assert_contains(run.err, "FI_MR_CACHE_MONITOR is set to disabled");
}

int main(void)
{
    unsetenv("FI_MR_CACHE_MONITOR");
    setenv("FI_PROVIDER", "shm", 1);
    const struct CMUnitTest tests[] = {
        isolated(imports_through_every_version_of_fi_fabric),
        isolated(the_import_lasts_until_the_last_fabric_closes),
        isolated(a_fabric_that_fails_to_open_holds_nothing),
        isolated(imports_at_once_where_a_fabric_is_open_already),
        isolated(initialises_libfabric_early_only_when_told),
        isolated(leaves_another_importer_in_place),
        isolated(honours_the_choice_of_another_monitor),
        isolated(imports_again_after_libfabric_was_unloaded),
        cmocka_unit_test(imports_in_an_unmodified_program),
        cmocka_unit_test(waits_for_the_program_to_set_its_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
