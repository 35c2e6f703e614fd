/* Makes reltap the memory monitor of libfabric's registration cache.
 *
 * The import comes just before a fabric opens: late enough for the program to have set its FI_*
 * variables, and before any domain, whose opening has no relocation to hook. */
#include "fabrics.h"
#include "import.h"
#include "import/feed.h"
#include "monitor.h"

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
    int (*next)(void *, struct fid_fabric **, void *) = (__typeof__(next))link->next;
    bool held = import_hold((reltap_function)next);
    return finish_fabric(held, next(attributes, fabric, context), fabric);
}

static int on_fi_fabric2(void *info, struct fid_fabric **fabric, uint64_t flags, void *context,
                         const reltap_link *link)
{
    int (*next)(void *, struct fid_fabric **, uint64_t, void *) = (__typeof__(next))link->next;
    bool held = import_hold((reltap_function)next);
    return finish_fabric(held, next(info, fabric, flags, context), fabric);
}

static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "fi_fabric", .function = (reltap_function)on_fi_fabric, .words = 3},
    {sizeof *hooks, .symbol = "fi_fabric2", .function = (reltap_function)on_fi_fabric2, .words = 4},
    {0},
};

static const struct feed_user user = {
    .flags = RELTAP_SUBSCRIBE_WATCHED,
    .fork_releases = true,
    .on_release = monitor_release,
    .hooks = hooks,
    .waiting = MONITOR_WAITING,
};

static int open_plugin(const reltap_host *host, void **state)
{
    struct feed *feed;
    int result = feed_open(host, &user, &feed);
    if (result < 0)
        return result;
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    import_hold_while_loaded(plugin->option(host->session, "now", 0)->number);
    *state = feed;
    return 0;
}

static void close_plugin(void *state)
{
    feed_close(state);
    import_review();
}

static const reltap_option options[] = {
    {sizeof *options, RELTAP_OPTION_BOOL, "now", "off",
     "initialise libfabric and import at once, not when a fabric opens", NULL},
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
};
