/* A plugin's life: load, open, and then close or exit. */
#include "patcher/objects/loader.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/intern.h"
#include "base/thread.h"
#include "host/last_call.h"
#include "host/services.h"
#include "host/services/memory.h"
#include "host/services/redirection.h"
#include "patcher/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The C++ ABI's atexit, whose entries can be taken back. */
int __cxa_atexit(void (*function)(void *), void *argument, void *key);
void __cxa_finalize(void *key);

/* The link that leads to the plugin with a serial number, or the list's end. It needs the lock. */
static reltap_debug_plugin **link_to(uintptr_t serial)
{
    reltap_debug_plugin **link = &debug_block.plugins;
    while (*link && ((const reltap_plugin *)*link)->serial != serial)
        link = &(*link)->next;
    return link;
}

/* Whether the plugin is the caller's to end. */
static bool claim(reltap_plugin *plugin, enum phase phase)
{
    return CAS(plugin->phase, &(enum phase){PHASE_RUNNING}, phase);
}

static bool hears_exit(const reltap_plugin *plugin)
{
    return plugin->descriptor.at_exit || plugin->descriptor.last_call;
}

/* An exit handler. It is given a serial number, for another thread may just have freed the plugin.
 */
static void exit_plugin(void *serial)
{
    last_call_give_way();
    patcher_lock();
    reltap_plugin *plugin = (reltap_plugin *)*link_to((uintptr_t)serial);
    bool claimed = plugin && claim(plugin, PHASE_EXITED);
    bool closing = plugin && LOAD(plugin->phase, SEQ_CST) == PHASE_CLOSING;
    const char *path = closing ? plugin->abi.path : NULL;
    patcher_unlock();
    /* exit goes on to the plugin's own handlers, so the thread that is closing it must either have
     * unmapped it and taken those away, or never do so. The loader's lock decides which. */
    if (path)
        dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!claimed)
        return;
    last_call_wait();
    uint8_t was = own_calls_begin(thread_self());
    if (plugin->descriptor.at_exit)
        plugin->descriptor.at_exit(plugin->state);
    else if (plugin->descriptor.last_call)
        last_call_at_exit(plugin);
    own_calls_end(thread_self(), was);
}

/* The exit handler of a plugin loaded before main runs after every object's destructors. That lets
 * it hear them all, but is too late if it has some of its own. Ours come before those. */
__attribute__((destructor)) static void exit_before_destructors(void)
{
    while (LOAD(debug_block.plugins, RELAXED)) {
        patcher_lock();
        uintptr_t found = 0;
        for (reltap_debug_plugin *listed = debug_block.plugins; listed; listed = listed->next) {
            const reltap_plugin *plugin = (reltap_plugin *)listed;
            if (LOAD(plugin->phase, SEQ_CST) == PHASE_RUNNING && hears_exit(plugin) &&
                plugin->file.manifest.has_destructors)
                found = plugin->serial;
        }
        patcher_unlock();
        if (!found)
            return;
        exit_plugin((void *)found);
    }
}

static void discard(reltap_plugin *plugin)
{
    /* This waits for its callbacks, so its code can go. */
    reltap_close(plugin->host.session);
    if (plugin->library)
        dlclose(plugin->library);
    patcher_lock();
    reltap_debug_plugin **link = link_to(plugin->serial);
    if (*link)
        STORE(*link, plugin->abi.next, SEQ_CST);
    patcher_unlock();
    last_call_wait();
    __cxa_finalize(plugin);
    if (!LOAD(plugin->has_typed_hook, RELAXED) || !plugin->pool) {
        memory_close(plugin->pool);
        redirection_put(plugin->redirection);
    } else {
        redirection_keep(plugin->redirection);
    }
    plugin_file_free(&plugin->file);
    free(plugin);
}

/* One that has had its last callback is left as it is: the process is ending. */
static void end_plugin(struct owned *owned)
{
    reltap_plugin *plugin = CONTAINER(owned, reltap_plugin, owned);
    if (!claim(plugin, PHASE_CLOSING))
        return;
    last_call_wait();
    uint8_t was = own_calls_begin(thread_self());
    if (plugin->descriptor.close)
        plugin->descriptor.close(plugin->state);
    discard(plugin);
    own_calls_end(thread_self(), was);
}

static int load_library(reltap_plugin *plugin)
{
    if (loader_is_stuck())
        return fail_with(EBUSY, "this process was forked in the middle of another thread's dlopen, "
                                "and can load nothing more");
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

static int make_host(reltap_plugin *plugin, reltap_session *parent)
{
    static uintptr_t loads;
    const char *path = intern(plugin->file.path);
    if (!path || !(plugin->redirection = redirection_get(parent)))
        return fail_with(ENOMEM, "out of memory");
    plugin->host = (reltap_host){.size = sizeof plugin->host,
                                 .abi_major = RELTAP_ABI_MAJOR,
                                 .abi_minor = RELTAP_ABI_MINOR,
                                 .query = find_service};
    int status = session_open_child(parent, plugin->file.manifest.info.name, &plugin->host.session);
    if (status < 0)
        return status;
    plugin->host.session->plugin = plugin;
    plugin->abi = (reltap_debug_plugin){.size = sizeof plugin->abi,
                                        .state = RELTAP_PLUGIN_ACTIVE,
                                        .name = plugin->host.session->name,
                                        .path = path};
    patcher_lock();
    plugin->serial = ++loads;
    STORE(*link_to(plugin->serial), &plugin->abi, SEQ_CST);
    patcher_unlock();
    return 0;
}

static int open_plugin(reltap_plugin *plugin)
{
    int status = plugin->descriptor.last_call ? last_call_prepare(plugin) : 0;
    if (status < 0)
        return status;
    /* Cleared, so that a plugin which gives no reason is not blamed for an old one. */
    fail_with(EINVAL, "");
    status = plugin->descriptor.open(&plugin->host, &plugin->state);
    if (status < 0)
        return *reltap_error() ? status : fail(-status, "it did not open: %s", strerror(-status));
    /* After `open`, so that it runs before any exit handler of the plugin's own. */
    if ((hears_exit(plugin) || plugin->file.manifest.has_destructors) &&
        __cxa_atexit(exit_plugin, (void *)plugin->serial, plugin) != 0)
        session_log(plugin->host.session, RELTAP_LOG_WARNING, "it will not be told of exit");
    STORE(plugin->phase, PHASE_RUNNING, SEQ_CST);
    return 0;
}

static int start(reltap_plugin *plugin, reltap_session *parent, const char *spec)
{
    int status = plugin_file_check(&plugin->file, spec);
    if (status < 0)
        return status;
    status = load_library(plugin);
    if (status == 0)
        status = make_host(plugin, parent);
    if (status == 0)
        status = open_plugin(plugin);
    return status < 0 ? plugin_file_blame(&plugin->file, status) : 0;
}

static int load(reltap_session *session, const char *spec, reltap_plugin **plugin)
{
    reltap_plugin *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_with(ENOMEM, "out of memory");
    int status = start(loaded, session, spec);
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

/* What a plugin allocates and calls in its descriptor's functions is not the program's doing. */
int reltap_load_plugin(reltap_session *session, const char *spec, reltap_plugin **plugin)
{
    int status = check_call(spec ? session : NULL, __func__);
    if (status < 0)
        return status;
    uint8_t was = own_calls_begin(thread_self());
    status = load(session, spec, plugin);
    own_calls_end(thread_self(), was);
    return status;
}

int reltap_unload_plugin(reltap_plugin *plugin)
{
    return session_end(plugin ? &plugin->owned : NULL, __func__);
}
