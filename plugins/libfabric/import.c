#include "import.h"

#include "import/library.h"
#include "import/locks.h"
#include "import/relay.h"
#include "monitor.h"

#include <dlfcn.h>
#include <rdma/providers/fi_prov.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct library {
    void *handle;
    uint32_t version;
    __typeof__(fi_open) *open;
    __typeof__(fi_getparams) *getparams;
    __typeof__(fi_freeparams) *freeparams;
    __typeof__(fi_param_get) *param_get;
};

/* Under LOCK_IMPORT. */
static void *imported; /* a handle to the libfabric that has our monitor */
static unsigned holds;
static bool held_while_loaded, exiting;

/* The fi_open of the loaded libfabric that has lost its own monitor to ours, or NULL. */
static void *_Atomic displaced;

static bool find(struct library *library, const void *member)
{
    void *handle = library_find(member, "libfabric.so.1", "fi_version");
    if (!handle)
        return false;
    *library = (struct library){
        .handle = handle,
        .version = ((__typeof__(fi_version) *)library_symbol(handle, "fi_version"))(),
        .open = library_symbol(handle, "fi_open"),
        .getparams = library_symbol(handle, "fi_getparams"),
        .freeparams = library_symbol(handle, "fi_freeparams"),
        .param_get = library_symbol(handle, "fi_param_get"),
    };
    return true;
}

static enum standing standing_in(const struct library *library, const char *provider)
{
    return standing_of(CACHE_LIBFABRIC, provider, FI_MAJOR(library->version),
                       FI_MINOR(library->version));
}

/* `provider` is NULL if it is not known yet. */
static bool accept_version(const struct library *library, const char *provider)
{
    unsigned major = FI_MAJOR(library->version), minor = FI_MINOR(library->version);
    if (standing_in(library, provider) == NOT_KNOWN)
        relay_leave_alone("found libfabric %u.%u%s%.40s, whose monitor reltap does not replace",
                          major, minor, provider ? " with " : "", provider ? provider : "");
    else if (!library->open || !library->getparams || !library->freeparams)
        relay_show(RELTAP_PLUGIN_DECLINED, "this libfabric %u.%u lacks fi_open or fi_getparams",
                   major, minor);
    else
        return true;
    return false;
}

/* A provider that opens its domain after the import would have lost its monitor. */
static bool accept_others(void)
{
    bool any_unknown = monitor_has_provider(NOT_KNOWN);
    if (any_unknown)
        relay_leave_alone("an earlier fabric's provider needs libfabric's own monitor");
    return !any_unknown;
}

static bool accept_keeping(const struct library *library, const char *provider)
{
    if (!relay_keeps_hooks())
        return true;
    if (standing_in(library, provider) == HAS_NO_CACHE)
        relay_show(RELTAP_PLUGIN_WAITING, "the provider %.40s has no cache", provider);
    else
        relay_leave_alone(HOOKS_ARE_KEPT);
    return false;
}

/* The parameter is defined by initialisation, and asking for it initialises nothing. */
static int get_monitor_choice(const struct library *library, char **choice)
{
    return library->param_get ? library->param_get(NULL, "mr_cache_monitor", choice) : -FI_ENOENT;
}

/* An import would override the user's choice, even of no cache at all. */
static bool accept_choice(const struct library *library)
{
    char *choice = getenv("FI_MR_CACHE_MONITOR");
    if (!choice)
        get_monitor_choice(library, &choice); /* which reads libfabric's configuration file too */
    if (!choice || !*choice || strcmp(choice, "import") == 0)
        return true;
    relay_show(RELTAP_PLUGIN_DECLINED, "FI_MR_CACHE_MONITOR is set to %s", choice);
    return false;
}

/* From 2.0 a site can compile its choice in, and only the parameter's help shows it: it names that
 * monitor where it would say "Userfaultfd". */
static bool is_sites_choice(const struct fi_param *parameter)
{
    const char *help = parameter->help_string;
    return parameter->name && !strcmp(parameter->name, "FI_MR_CACHE_MONITOR") && help &&
           strstr(help, " is the default") && !strstr(help, "Userfaultfd is the default");
}

/* This initialises libfabric too. fi_open does not, and an import before that crashes it. */
static bool accept_default(const struct library *library)
{
    struct fi_param *parameters = NULL;
    int count = 0, result = library->getparams(&parameters, &count);
    bool chosen = false;
    for (int i = 0; result >= 0 && i < count; i++)
        chosen |= is_sites_choice(&parameters[i]);
    if (result >= 0 && parameters)
        library->freeparams(parameters);
    if (result < 0)
        relay_show(RELTAP_PLUGIN_DECLINED, "fi_getparams failed: %s", strerror(-result));
    else if (chosen)
        relay_leave_alone("this libfabric was built with a choice of monitor");
    else if (access("/dev/kdreg2", F_OK) == 0)
        relay_leave_alone("this node has kdreg2, a monitor in the kernel");
    else
        return true;
    return false;
}

/* Ends the import if nothing needs it, and gives up LOCK_IMPORT. */
static void settle_and_unlock(void)
{
    void *finished = NULL;
    bool loaded = relay_is_open();
    held_while_loaded &= loaded;
    bool needed = !exiting && (holds || held_while_loaded || !loaded);
    if (imported && !needed && monitor_withdraw()) {
        /* An exiting process has no need to unload, and may be past libfabric's destructor. */
        finished = exiting ? NULL : imported;
        imported = NULL;
        monitor_show();
    } else if (imported && !loaded) {
        monitor_deliver(false);
    }
    unlock(LOCK_IMPORT);
    if (finished)
        dlclose(finished);
}

void import_drop(void)
{
    lock(LOCK_IMPORT);
    holds--;
    settle_and_unlock();
}

void import_forget(uintptr_t start, uintptr_t end)
{
    uintptr_t address = (uintptr_t)displaced;
    if (start <= address && address < end)
        displaced = NULL;
}

/* A libfabric built with assertions aborts in its destructor if a monitor is still imported. */
static void on_exit_of_process(void)
{
    lock(LOCK_IMPORT);
    exiting = true;
    settle_and_unlock();
}

static bool import_into(const struct library *library)
{
    static bool exit_handler_added;
    struct fid *cache = NULL;
    int result = library->open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL);
    if (result >= 0) {
        result = monitor_import(cache);
        fi_close(cache);
    }
    if (result == -FI_EBUSY)
        relay_show(
            RELTAP_PLUGIN_DECLINED,
            "lost the import: another monitor is imported already, or in use by an open domain");
    else if (result < 0)
        relay_show(RELTAP_PLUGIN_DECLINED, "libfabric refused the import: %s", strerror(-result));
    else if (!exit_handler_added)
        exit_handler_added = atexit(on_exit_of_process) == 0;
    return result >= 0;
}

/* Takes over the library's handle. */
static bool hold(const struct library *library, const char *provider)
{
    void *spare = library->handle;
    bool hears_enough = relay_start();
    bool needs_ours = library->open && displaced == (void *)library->open;
    bool acceptable = needs_ours || (accept_keeping(library, provider) && hears_enough &&
                                     accept_version(library, provider) && accept_others() &&
                                     accept_default(library) && accept_choice(library));
    if (provider)
        monitor_note_provider(standing_in(library, provider));
    lock(LOCK_IMPORT);
    if (!imported && acceptable && !exiting && import_into(library)) {
        imported = spare;
        displaced = (void *)library->open;
        spare = NULL;
    }
    bool held = imported == library->handle;
    holds += held;
    if (imported) {
        monitor_deliver(true);
        monitor_show();
    }
    unlock(LOCK_IMPORT);
    if (spare)
        dlclose(spare);
    return held;
}

bool import_hold_again(void)
{
    struct library library;
    const void *member = displaced;
    return member && find(&library, member) && hold(&library, NULL);
}

bool import_hold(const void *member, const char *provider)
{
    struct library library;
    if (find(&library, member))
        return hold(&library, provider);
    relay_show(RELTAP_PLUGIN_DECLINED, "libfabric was called, but its library cannot be found");
    return false;
}

void import_hold_while_loaded(bool initialise)
{
    struct library library;
    char *choice = NULL;
    if (!find(&library, NULL))
        return;
    if (!accept_version(&library, NULL) ||
        (!initialise && get_monitor_choice(&library, &choice) == -FI_ENOENT)) {
        dlclose(library.handle);
    } else if (hold(&library, NULL)) {
        lock(LOCK_IMPORT);
        held_while_loaded = true;
        holds--;
        settle_and_unlock();
    }
}
