/* Open MPI 6 is served, and a version that we do not know is left untouched. */
#include "../../plugins/openmpi/opal.h"
#include "importing/loading.h"

static void *library;

static void assert_untouched(void)
{
    const struct framework *framework = find(library, "opal_memory_base_framework");
    assert_ptr_equal(framework->open, find(library, "open_own_hooks"));
}

static void the_plugin_declines(void)
{
    library = load(FIXTURE("libopen-pal_next"), RTLD_NOW);
    assert_state(load_plugin("openmpi:now"), RELTAP_PLUGIN_DECLINED, "not a version");
    assert_untouched();
}

static struct plugin load_for_series(int major)
{
    library = load(FIXTURE("libopen-pal_next"), RTLD_NOW);
    struct memory_component *patcher = find(library, "patcher");
    patcher->framework_version.major = 2;
    patcher->project_version.major = major;
    return load_plugin("openmpi:now");
}

static void series_6_is_served(void)
{
    assert_state(load_for_series(6), RELTAP_PLUGIN_ACTIVE, "in use");
}

static void series_7_is_not(void)
{
    assert_state(load_for_series(7), RELTAP_PLUGIN_DECLINED, "not a version");
    assert_untouched();
}

static void the_component_declines(void)
{
    library = load(FIXTURE("libopen-pal_next"), RTLD_NOW);
    void *module = load(BUILD_DIR "/lib/reltap/openmpi/mca_memory_reltap.so", RTLD_NOW);
    const struct memory_component *component = find(module, "mca_memory_reltap_component");
    int priority = 0;
    assert_int_equal(component->query(&priority), OPAL_ERR_NOT_AVAILABLE);
    assert_untouched();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(the_plugin_declines),
        isolated(series_6_is_served),
        isolated(series_7_is_not),
        isolated(the_component_declines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
