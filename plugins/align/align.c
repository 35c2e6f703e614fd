/* The align plugin: asks the host for aligned allocation. The request ends with its session. */
#include <reltap/plugin.h>

#include <inttypes.h>
#include <stdio.h>

static int open_align(const reltap_host *host, void **state)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    const reltap_alloc_service *alloc = host->query(RELTAP_SERVICE_ALLOC);
    uint64_t bytes = plugin->option(host->session, "bytes", 0)->number;
    uint64_t from = plugin->option(host->session, "from", 0)->number;
    int status = alloc->request_alignment(host->session, bytes, from, NULL);
    if (status < 0)
        return status;
    char detail[128];
    snprintf(detail, sizeof detail, "asked for bytes=%" PRIu64 ",from=%" PRIu64, bytes, from);
    plugin->set_state(host->session, RELTAP_PLUGIN_ACTIVE, detail);
    return 0;
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "bytes", "32", "the alignment, a power of two", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "from", "12288", "the smallest block to align", NULL},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "align",
    .version = RELTAP_VERSION,
    .summary = "aligns large heap blocks",
    .options = OPTIONS,
    .open = open_align,
};
