/* mca_memory_reltap.so: a component of Open MPI's memory framework that loads reltap's plugins, for
 * a site that wants no preload. The openmpi plugin checks the framework's version and the coverage.
 * If it declines, so does the component, and Open MPI goes on to its own patcher. */
#include "base/write.h"
#include "import/library.h"
#include "opal.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <reltap/reltap.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRIORITY = 100 }; /* the patcher's is 80 */

RELTAP_API extern struct memory_component mca_memory_reltap_component;

/* They last until exit, since Open MPI closes its framework while caches are still in use. */
static reltap_session *session;
static reltap_plugin *plugin;

/* A site links to this file from Open MPI's folder, and the loader would look for libreltap beside
 * the link. So the component finds the library itself. */
static struct {
    __typeof__(reltap_open) *open;
    __typeof__(reltap_load_plugin) *load_plugin;
    __typeof__(reltap_get_plugin_status) *get_plugin_status;
    __typeof__(reltap_error) *error;
} reltap;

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
    int result = reltap.load_plugin(session, spec, loaded);
    if (result < 0 && !(absent && result == -ENOENT))
        print_line(RELTAP_LOG_ERROR, reltap.error(), NULL);
}

/* A copy that the preload has brought is used in place of our own. */
static bool load_library(void)
{
    static const char SONAME[] = "libreltap.so.1";
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 32];
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (!library && dladdr(SONAME, &self) && realpath(self.dli_fname, folder)) {
        *strrchr(folder, '/') = '\0';
        snprintf(path, sizeof path, "%s/../../%s", folder, SONAME);
        library = dlopen(path, RTLD_NOW);
    }
    if (!library) {
        const char *error = dlerror();
        print_line(RELTAP_LOG_ERROR, error ? error : "the component's file has gone", NULL);
        return false;
    }
    reltap.open = dlsym(library, "reltap_open");
    reltap.load_plugin = dlsym(library, "reltap_load_plugin");
    reltap.get_plugin_status = dlsym(library, "reltap_get_plugin_status");
    reltap.error = dlsym(library, "reltap_error");
    return true;
}

static void load_plugins(void)
{
    reltap_session_options options = {
        .size = sizeof options,
        .name = "openmpi component",
        /* With RELTAP_LOG the library prints them itself. */
        .log = secure_getenv("RELTAP_LOG") ? NULL : print_line,
    };
    if (reltap.open(&options, &session) < 0) {
        print_line(RELTAP_LOG_ERROR, reltap.error(), NULL);
        return;
    }
    load("openmpi", "now,", false, &plugin);
    load("libfabric", "", true, NULL);
    load("ucx", "", true, NULL);
    load("mpi", "", true, NULL);
}

/* The plugin has selected a component of its own, which Open MPI is about to replace with this one.
 * So this one takes on that one's functions. */
static int query(int *priority)
{
    if (!session && load_library())
        load_plugins();
    reltap_plugin_status status = {.size = sizeof status};
    if (!plugin || reltap.get_plugin_status(plugin, &status) < 0 ||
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
