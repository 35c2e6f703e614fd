#include "loading.h"

struct plugin load_plugin(const char *spec)
{
    struct plugin plugin;
    assert_int_equal(reltap_open(NULL, &plugin.session), 0);
    if (reltap_load_plugin(plugin.session, spec, &plugin.handle) < 0)
        fail_msg("%s", reltap_error());
    return plugin;
}

void close_plugin(struct plugin plugin)
{
    assert_int_equal(reltap_close(plugin.session), 0);
}

static reltap_plugin_status status_of(struct plugin plugin)
{
    reltap_plugin_status status = {.size = sizeof status};
    assert_int_equal(reltap_get_plugin_status(plugin.handle, &status), 0);
    return status;
}

uint32_t state_of(struct plugin plugin)
{
    return status_of(plugin).state;
}

void check_state(struct plugin plugin, uint32_t state, const char *part, const char *file, int line)
{
    reltap_plugin_status status = status_of(plugin);
    if (status.state == state && strstr(status.detail, part))
        return;
    fprintf(stderr, "the state is %u (%s), not %u (%s)\n", status.state, status.detail, state,
            part);
    _fail(file, line);
}
