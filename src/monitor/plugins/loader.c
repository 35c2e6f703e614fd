/* A plugin's life: load, open, and then close or exit. */
#include "base/debug.h"
#include "base/error.h"
#include "monitor/plugins/plugin.h"
#include "patcher/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The C++ ABI's atexit, whose entries can be taken back. */
int __cxa_atexit(void (*function)(void *), void *argument, void *key);
void __cxa_finalize(void *key);

/* The link that leads to a plugin, or the list's end. It needs the lock. */
static reltap_debug_plugin **link_to(const reltap_plugin *plugin)
{
    reltap_debug_plugin **link = &debug_block.plugins;
    while (*link && *link != (const void *)plugin)
        link = &(*link)->next;
    return link;
}

/* Whether the plugin is the caller's to end. At exit it may be one that was just freed. */
static bool claim(reltap_plugin *plugin, enum phase phase)
{
    patcher_lock();
    bool running = *link_to(plugin) && plugin->phase == PHASE_RUNNING;
    if (running)
        plugin->phase = phase;
    patcher_unlock();
    return running;
}

static void exit_plugin(void *argument)
{
    reltap_plugin *plugin = argument;
    if (claim(plugin, PHASE_EXITED))
        plugin->descriptor.at_exit(plugin->state);
}

/* The exit handler of a plugin loaded before main runs after every object's destructors. That lets
 * it hear them all, but is too late if it has some of its own. Ours come before those. */
__attribute__((destructor)) static void exit_before_destructors(void)
{
    for (;;) {
        patcher_lock();
        reltap_plugin *found = NULL;
        for (reltap_debug_plugin *shown = debug_block.plugins; shown; shown = shown->next) {
            reltap_plugin *plugin = (reltap_plugin *)shown;
            if (plugin->phase == PHASE_RUNNING && plugin->descriptor.at_exit &&
                plugin->file.manifest.has_destructors)
                found = plugin;
        }
        patcher_unlock();
        if (!found)
            return;
        exit_plugin(found);
    }
}

static void discard(reltap_plugin *plugin)
{
    /* This waits for its callbacks, so its code can go. */
    reltap_close(plugin->host.session);
    patcher_lock();
    reltap_debug_plugin **link = link_to(plugin);
    if (*link)
        *link = plugin->shown.next;
    patcher_unlock();
    __cxa_finalize(plugin);
    if (plugin->library)
        dlclose(plugin->library);
    candidate_free(&plugin->file);
    free(plugin);
}

/* One that has had its last callback is left as it is: the process is ending. */
static void end_plugin(struct owned *owned)
{
    reltap_plugin *plugin = (reltap_plugin *)((char *)owned - offsetof(reltap_plugin, owned));
    if (!claim(plugin, PHASE_CLOSING))
        return;
    if (plugin->descriptor.close)
        plugin->descriptor.close(plugin->state);
    discard(plugin);
}

static int load_library(reltap_plugin *plugin)
{
    /* RTLD_NOW: the lazy resolver must not run inside a release. */
    plugin->library = dlopen(plugin->file.path, RTLD_NOW | RTLD_LOCAL);
    const void *entry = plugin->library ? dlsym(plugin->library, DESCRIPTOR_SYMBOL) : NULL;
    if (!entry)
        return fail(ENOEXEC, "%s", dlerror());
    /* Checked again, since the loader may have had an earlier file of that name. */
    int status = descriptor_read(&plugin->descriptor, entry);
    if (status == 0 && !plugin->descriptor.open)
        return fail(ENOEXEC, "its descriptor has no open function");
    return status;
}

static int make_host(reltap_plugin *plugin, const reltap_session *parent)
{
    plugin->host = (reltap_host){.size = sizeof plugin->host,
                                 .abi_major = RELTAP_ABI_MAJOR,
                                 .abi_minor = RELTAP_ABI_MINOR,
                                 .query = find_service};
    int status = session_open_child(parent, plugin->file.manifest.info.name, &plugin->host.session);
    if (status < 0)
        return status;
    plugin->host.session->plugin = plugin;
    plugin->shown = (reltap_debug_plugin){.size = sizeof plugin->shown,
                                          .state = RELTAP_PLUGIN_ACTIVE,
                                          .name = plugin->host.session->name,
                                          .path = plugin->file.path};
    patcher_lock();
    *link_to(plugin) = &plugin->shown;
    patcher_unlock();
    return 0;
}

static int open_plugin(reltap_plugin *plugin)
{
    /* Cleared, so that a plugin which gives no reason is not blamed for an old one. */
    fail_with(EINVAL, "");
    int status = plugin->descriptor.open(&plugin->host, &plugin->state);
    if (status < 0)
        return *reltap_error() ? status : fail(-status, "it did not open: %s", strerror(-status));
    /* After `open`, so that it runs before any exit handler of the plugin's own. */
    if (plugin->descriptor.at_exit && __cxa_atexit(exit_plugin, plugin, plugin) != 0)
        session_log(plugin->host.session, RELTAP_LOG_WARNING, "it will not be told of exit");
    patcher_lock();
    plugin->phase = PHASE_RUNNING;
    patcher_unlock();
    return 0;
}

static int start(reltap_plugin *plugin, const reltap_session *parent, const char *spec)
{
    int status = candidate_check(&plugin->file, spec);
    if (status < 0)
        return status;
    status = load_library(plugin);
    if (status == 0)
        status = make_host(plugin, parent);
    if (status == 0)
        status = open_plugin(plugin);
    return status < 0 ? candidate_blame(&plugin->file, status) : 0;
}

int reltap_load_plugin(reltap_session *session, const char *spec, reltap_plugin **plugin)
{
    int status = check_call(spec ? session : NULL, __func__);
    if (status < 0)
        return status;
    reltap_plugin *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_with(ENOMEM, "out of memory");
    status = start(loaded, session, spec);
    if (status < 0) {
        discard(loaded);
        return status;
    }
    session_own(session, &loaded->owned, end_plugin);
    session_log(session, RELTAP_LOG_INFO, "loaded the plugin %s", loaded->file.path);
    if (plugin)
        *plugin = loaded;
    return 0;
}

int reltap_unload_plugin(reltap_plugin *plugin)
{
    return session_end(plugin ? &plugin->owned : NULL, __func__);
}
