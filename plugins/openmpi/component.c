/* mca_memory_reltap.so: a component of Open MPI's memory framework that loads reltap's plugins, for
 * a site that wants no preload. The openmpi plugin checks the framework's version and the coverage.
 * If it declines, so does the component, and Open MPI goes on to its own patcher. */
#include "base/write.h"
#include "import/library.h"
#include "opal.h"

#include <errno.h>
#include <reltap/reltap.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRIORITY = 100 }; /* the patcher's is 80 */

RELTAP_API extern struct memory_component mca_memory_reltap_component;

/* They last until exit, since Open MPI closes its framework while caches are still in use. */
static reltap_session *session;
static reltap_plugin *plugin;

static void print_line(uint32_t level, const char *message, void *data)
{
    write_error_line("reltap: ", message);
}

/* A plugin that may be `absent` is left out of some builds. */
static void load(const char *name, const char *options, bool absent, reltap_plugin **loaded)
{
    const char *report = secure_getenv("OMPI_MCA_memory_reltap_report");
    char spec[128];
    snprintf(spec, sizeof spec, "%s:%sreport=%s", name, options, report ? report : "off");
    int result = reltap_load_plugin(session, spec, loaded);
    if (result < 0 && !(absent && result == -ENOENT))
        print_line(RELTAP_LOG_ERROR, reltap_error(), NULL);
}

static void load_plugins(void)
{
    reltap_session_options options = {
        .size = sizeof options,
        .name = "openmpi component",
        /* With RELTAP_LOG the library prints them itself. */
        .log = secure_getenv("RELTAP_LOG") ? NULL : print_line,
    };
    if (reltap_open(&options, &session) < 0) {
        print_line(RELTAP_LOG_ERROR, reltap_error(), NULL);
        return;
    }
    load("openmpi", "now,", false, &plugin);
    load("libfabric", "", true, NULL);
    load("ucx", "", true, NULL);
}

/* The plugin has selected a component of its own, which Open MPI is about to replace with this one.
 * So this one takes on that one's functions. */
static int query(int *priority)
{
    if (!session)
        load_plugins();
    reltap_plugin_status status = {.size = sizeof status};
    if (!plugin || reltap_get_plugin_status(plugin, &status) < 0 ||
        status.state != RELTAP_PLUGIN_ACTIVE)
        return OPAL_ERR_NOT_AVAILABLE;
    void *libopal = library_find(__builtin_return_address(0), NULL, "opal_memory");
    if (!libopal)
        return OPAL_ERR_NOT_AVAILABLE;
    const struct memory_component *const *selected = library_symbol(libopal, "opal_memory");
    mca_memory_reltap_component.on_insert = (*selected)->on_insert;
    mca_memory_reltap_component.on_remove = (*selected)->on_remove;
    mca_memory_reltap_component.set_alignment = (*selected)->set_alignment;
    *priority = PRIORITY;
    return OPAL_SUCCESS;
}

struct memory_component mca_memory_reltap_component = {RELTAP_COMPONENT_HEAD, .query = query};
