/* Makes reltap the memory monitor of libfabric's registration cache.
 *
 * The import comes just before a fabric opens: late enough for the program to have set its FI_*
 * variables, and before any domain, whose opening has no relocation to hook. */
#include "fabrics.h"
#include "import.h"
#include "import/exports.h"
#include "import/locks.h"
#include "import/registrations.h"
#include "import/report.h"
#include "monitor.h"
#include "openmpi/opal.h"

#include <string.h>

static int finish_fabric(bool held, int result, struct fid_fabric **fabric)
{
    if (held && result != 0)
        import_drop();
    else if (held && fabric && *fabric)
        fabrics_follow(*fabric);
    return result;
}

static const char *provider_of(const struct fi_fabric_attr *attributes)
{
    return attributes ? attributes->prov_name : NULL;
}

/* Every symbol version takes these three pointers, and has the provider's name in the same place.
 */
static int on_fi_fabric(void *attributes, struct fid_fabric **fabric, void *context,
                        const reltap_link *link)
{
    int (*next)(void *, struct fid_fabric **, void *) = (__typeof__(next))next_in_chain(link);
    bool held = import_hold((void *)next, provider_of(attributes));
    return finish_fabric(held, next(attributes, fabric, context), fabric);
}

static int on_fi_fabric2(struct fi_info *info, struct fid_fabric **fabric, uint64_t flags,
                         void *context, const reltap_link *link)
{
    int (*next)(void *, struct fid_fabric **, uint64_t, void *) =
        (__typeof__(next))next_in_chain(link);
    bool held = import_hold((void *)next, provider_of(info ? info->fabric_attr : NULL));
    return finish_fabric(held, next(info, fabric, flags, context), fabric);
}

/* From 5.0.0 Open MPI answers a refusal by taking its patches out of libc, up to 5.0.6 for good. */
static bool keeps_its_patcher(void)
{
    const struct memory_component *const *selected = export_in("*open-pal*", "opal_memory");
    return selected && (*selected)->project_version.major == 4;
}

/* Open MPI opens libfabric's cache in order to import a monitor of its own, which calls `notify`
 * from inside the allocator. If told that it is too late, it carries on quietly. Where we feed it,
 * the fi_fabric that follows decides on our monitor. Where the mpi plugin can tell its monitor, or
 * a refusal would cost it its hooks, it has its way. */
static bool refuses_open_mpi(const void *member)
{
    if (accounts.of[CACHE_OPEN_MPI].fed)
        return relay_is_open();
    if (accounts.on_registered_release || !keeps_its_patcher() || !import_hold(member, NULL))
        return false;
    import_drop();
    return true;
}

static int on_fi_open(uint32_t version, const char *name, void *attributes, size_t length,
                      uint64_t flags, struct fid **fid, void *context, const reltap_link *link)
{
    __typeof__(fi_open) *next = (__typeof__(next))next_in_chain(link);
    if (name && !strcmp(name, "mr_cache")) {
        if (refuses_open_mpi((void *)next))
            return -FI_EBUSY;
        accounts.of[CACHE_LIBFABRIC].through_open_mpi = true;
    }
    return next(version, name, attributes, length, flags, fid, context);
}

static int is_open_mpi(const reltap_object *object, void *unused)
{
    const char *file = basename(object->path);
    return strstr(file, "open-pal") || strstr(file, "mca_common_ofi");
}

/* A provider may be a library of its own. */
static int is_libfabric(const reltap_object *object, void *unused)
{
    const char *file = basename(object->path);
    return strstr(file, "fabric") || strstr(file, "-fi.so");
}

/* The first members of a struct ibv_mr. */
struct verbs_region {
    void *context, *domain;
    uintptr_t address;
    size_t length;
};

/* Gives 0 unless a pin outlasts a fork, in the parent. It is NULL until verbs has pinned. */
static int (*_Atomic fork_status)(void);

/* This is how verbs and efa pin. ibv_reg_mr has four parameters and ibv_reg_mr_iova2 five; for the
 * first, a stray word is passed and ignored. */
static void *on_ibv_reg_mr(void *domain, void *address, size_t length, void *fourth, void *fifth,
                           const reltap_link *link)
{
    struct verbs_region *(*next)(void *, void *, size_t, void *, void *) =
        (__typeof__(next))next_in_chain(link);
    static atomic_bool sought;
    if (!sought && !atomic_exchange(&sought, true))
        fork_status = export_in("*", "ibv_is_fork_initialized");
    monitor_before_pinning(address, length);
    struct verbs_region *region = next(domain, address, length, fourth, fifth);
    if (region && accounts.of[cache_source(CACHE_LIBFABRIC)].told) {
        registration_add(region->address, region->address + region->length, WATCH_ANY);
        accounts.of[CACHE_LIBFABRIC].sees_registrations = true;
    }
    return region;
}

static int on_ibv_dereg_mr(struct verbs_region *region, const reltap_link *link)
{
    if (region && accounts.of[CACHE_LIBFABRIC].sees_registrations)
        registration_remove(region->address, region->address + region->length);
    return ((int (*)(void *))next_in_chain(link))(region);
}

/* Where pins do not outlast a fork, the parent's next write moves its pages away from them. */
static void on_other_event(const reltap_event *event)
{
    uintptr_t start = (uintptr_t)event->address, end = start + event->length;
    if (event->type == RELTAP_EVENT_UNLOAD) {
        import_forget(start, end);
        if (span_holds(&(struct span){start, end}, (void *)fork_status))
            fork_status = NULL;
    } else if (event->cause == RELTAP_CAUSE_FORK_PREPARE) {
        lock(LOCK_FORK);
    } else if (event->cause == RELTAP_CAUSE_FORK_PARENT) {
        unlock(LOCK_FORK);
        int (*pins_outlast_fork)(void) = fork_status;
        if (!pins_outlast_fork || !pins_outlast_fork())
            monitor_release(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
    }
}

static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "fi_fabric", .function = (reltap_function)on_fi_fabric, .words = 3},
    {sizeof *hooks, .symbol = "fi_fabric2", .function = (reltap_function)on_fi_fabric2, .words = 4},
    {sizeof *hooks, .symbol = "fi_open", .function = (reltap_function)on_fi_open, .words = 7,
     .accept = is_open_mpi},
    {sizeof *hooks, .symbol = "ibv_reg_mr", .function = (reltap_function)on_ibv_reg_mr, .words = 5,
     .accept = is_libfabric},
    {sizeof *hooks, .symbol = "ibv_reg_mr_iova2", .function = (reltap_function)on_ibv_reg_mr,
     .words = 5, .accept = is_libfabric},
    {sizeof *hooks, .symbol = "ibv_dereg_mr", .function = (reltap_function)on_ibv_dereg_mr,
     .words = 1, .accept = is_libfabric},
    {0},
};

static const struct served_library libfabric = {
    .cache = CACHE_LIBFABRIC,
    .waiting = MONITOR_WAITING,
    .asks_at_each_hit = true,
    .on_release = monitor_release,
    .on_other_event = on_other_event,
    .hooks = hooks,
};

static int open_plugin(const reltap_host *host, void **state)
{
    int result = monitor_set_up(host);
    if (result >= 0)
        result = relay_open(host, &libfabric, state);
    if (result < 0)
        return result;
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    import_hold_while_loaded(plugin->option(host->session, "now", 0)->number);
    return 0;
}

/* If this is the last load, there will be no hook to import the monitor for a later fabric. */
static void close_plugin(void *state)
{
    bool held = import_hold_again();
    relay_close(state);
    if (held)
        import_drop();
}

static const reltap_option options[] = {
    {sizeof *options, RELTAP_OPTION_BOOL, "now", "off",
     "initialise libfabric and import at once, not when a fabric opens", NULL},
    COMMON_OPTIONS,
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "libfabric",
    .version = RELTAP_VERSION,
    .summary = "keeps libfabric's registration cache correct",
    .options = options,
    .open = open_plugin,
    .close = close_plugin,
    .last_call = relay_last_call,
};
