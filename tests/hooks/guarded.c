/* A plugin whose malloc hook uses a thread-local variable, and which mistypes another name. */
#include <reltap/plugin.h>

#include <unistd.h>

static __thread volatile int blocks;

static void *on_malloc(size_t size, const reltap_link *link)
{
    blocks++;
    if (size == 12345 && write(STDOUT_FILENO, "seen\n", 5) != 5)
        return NULL;
    return ((void *(*)(size_t))link->next)(size);
}

static int start(const reltap_host *host, void **state)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    reltap_hook_options options = {.size = sizeof options,
                                   .symbol = "malloc",
                                   .words = 1,
                                   .function = (reltap_function)on_malloc};
    int result = hooks->add_hook(host->session, &options, NULL);
    options.symbol = "pthread_craete";
    return result ? result : hooks->add_hook(host->session, &options, NULL);
}

const reltap_plugin_descriptor reltap_plugin_entry = {.size = sizeof reltap_plugin_entry,
                                                      .abi_major = RELTAP_ABI_MAJOR,
                                                      .name = "guarded",
                                                      .version = "0",
                                                      .summary = "",
                                                      .open = start};
