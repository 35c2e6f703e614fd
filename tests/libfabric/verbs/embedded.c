/* Real transfers by a runtime that loads the plugin itself. Each test goes on from the last. */
#include "../api.h"
#include "importing/loading.h"
#include "transfers.h"

static struct plugin plugin;

static void a_silent_monitor_sends_stale_bytes(void **state)
{
    struct fid *silent = import_silent_monitor(load_libfabric());
    assert_non_null(silent);
    open_link();
    assert_int_equal(silent_monitor_starts, 1);
    assert_int_equal(wrong_bytes_after_munmap(), BUFFER_SIZE);
    assert_int_equal(wrong_bytes_after_free(), BUFFER_SIZE);
    close_link();
    fi_close(silent);
}

static void the_provider_starts_our_monitor(void **state)
{
    plugin = load_plugin("libfabric");
    assert_state(plugin, RELTAP_PLUGIN_READY, "imported");
    open_link();
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
}

static void the_domain_outlives_the_plugin_and_meets_the_next(void **state)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_int_equal(count_wrong_bytes(buffer), 0);
    close_plugin(plugin);
    replace_buffer(buffer, 'b');
    assert_int_equal(count_wrong_bytes(buffer), 0);
    assert_true(register_once(buffer, BUFFER_SIZE) != register_once(buffer, BUFFER_SIZE));

    plugin = load_plugin("libfabric");
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
    assert_int_equal(wrong_bytes_after_munmap(), 0);
}

static void a_domain_that_opens_after_the_plugin_has_closed_works(void **state)
{
    close_plugin(plugin);
    close_link();
    open_link();
    char *buffer = map_buffer(NULL, 'a');
    assert_int_equal(count_wrong_bytes(buffer), 0);
    replace_buffer(buffer, 'b');
    assert_int_equal(count_wrong_bytes(buffer), 0);
    close_link();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_silent_monitor_sends_stale_bytes),
        cmocka_unit_test(the_provider_starts_our_monitor),
        TRANSFER_TESTS,
        cmocka_unit_test(the_domain_outlives_the_plugin_and_meets_the_next),
        cmocka_unit_test(a_domain_that_opens_after_the_plugin_has_closed_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
