/* Makes reltap the memory monitor of libfabric's registration cache.
 *
 * The import comes just before a fabric opens: late enough for the program to have set its FI_*
 * variables, and before any domain, whose opening has no relocation to hook. */
#include "fabrics.h"
#include "import.h"
#include "import/relay.h"
#include "import/report.h"
#include "monitor.h"

#include <string.h>

static int finish_fabric(bool held, int result, struct fid_fabric **fabric)
{
    if (held && result != 0)
        import_drop();
    else if (held && fabric && *fabric)
        fabrics_follow(*fabric);
    return result;
}

/* Every symbol version takes these three pointers. */
static int on_fi_fabric(void *attributes, struct fid_fabric **fabric, void *context,
                        const reltap_link *link)
{
    int (*next)(void *, struct fid_fabric **, void *) = (__typeof__(next))next_in_chain(link);
    bool held = import_hold((void *)next);
    return finish_fabric(held, next(attributes, fabric, context), fabric);
}

static int on_fi_fabric2(void *info, struct fid_fabric **fabric, uint64_t flags, void *context,
                         const reltap_link *link)
{
    int (*next)(void *, struct fid_fabric **, uint64_t, void *) =
        (__typeof__(next))next_in_chain(link);
    bool held = import_hold((void *)next);
    return finish_fabric(held, next(info, fabric, flags, context), fabric);
}

/* Open MPI opens libfabric's cache in order to import a monitor of its own, which calls `notify`
 * from inside the allocator. If ours can be imported Open MPI is told that it is too late, and
 * carries on quietly. Ours goes in for good at the fi_fabric that follows. */
static int on_fi_open(uint32_t version, const char *name, void *attributes, size_t length,
                      uint64_t flags, struct fid **fid, void *context, const reltap_link *link)
{
    __typeof__(fi_open) *next = (__typeof__(next))next_in_chain(link);
    if (!name || strcmp(name, "mr_cache") != 0 || !import_hold((void *)next))
        return next(version, name, attributes, length, flags, fid, context);
    import_drop();
    return -FI_EBUSY;
}

static int is_open_mpi(const reltap_object *object, void *unused)
{
    const char *file = basename(object->path);
    return strstr(file, "open-pal") || strstr(file, "mca_common_ofi");
}

/* This is how verbs and efa pin. ibv_reg_mr has four parameters and ibv_reg_mr_iova2 five; for the
 * first, a stray word is passed and ignored. */
static void *on_ibv_reg_mr(void *domain, void *address, size_t length, void *fourth, void *fifth,
                           const reltap_link *link)
{
    void *(*next)(void *, void *, size_t, void *, void *) = (__typeof__(next))next_in_chain(link);
    monitor_before_pinning(address, length);
    return next(domain, address, length, fourth, fifth);
}

static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "fi_fabric", .function = (reltap_function)on_fi_fabric, .words = 3},
    {sizeof *hooks, .symbol = "fi_fabric2", .function = (reltap_function)on_fi_fabric2, .words = 4},
    {sizeof *hooks, .symbol = "fi_open", .function = (reltap_function)on_fi_open, .words = 7,
     .accept = is_open_mpi},
    {sizeof *hooks, .symbol = "ibv_reg_mr", .function = (reltap_function)on_ibv_reg_mr, .words = 5,
     .callers = "*fabric*"},
    {sizeof *hooks, .symbol = "ibv_reg_mr_iova2", .function = (reltap_function)on_ibv_reg_mr,
     .words = 5, .callers = "*fabric*"},
    {0},
};

static const struct served_library libfabric = {
    .name = "libfabric",
    .waiting = MONITOR_WAITING,
    .flags = RELTAP_SUBSCRIBE_WATCHED,
    .fork_releases = true,
    .on_release = monitor_release,
    .on_unload = import_forget,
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
    REPORT_OPTIONS,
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
    .at_exit = relay_at_exit,
};
