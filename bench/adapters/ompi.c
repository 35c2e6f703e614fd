/* Open MPI 4's memory patcher. It cannot be started again after a stop. */
#include "adapter.h"

#include <stdbool.h>

/* Internal to libopen-pal, so no installed header declares them. */
typedef void (*opal_release_fn)(void *address, size_t length, void *data, bool from_allocator);
extern struct mca_base_framework opal_memory_base_framework;
int mca_base_framework_open(struct mca_base_framework *framework, int flags);
int mca_base_framework_close(struct mca_base_framework *framework);
int opal_init_util(int *argc, char ***argv);
int opal_mem_hooks_init(void);
int opal_mem_hooks_support_level(void);
int opal_mem_hooks_register_release(opal_release_fn callback, void *data);
int opal_mem_hooks_unregister_release(opal_release_fn callback);

static release_fn report;

static void on_hook(void *address, size_t length, void *data, bool from_allocator)
{
    report(address, length);
}

int adapter_start(release_fn on_release)
{
    report = on_release;
    if (opal_init_util(NULL, NULL) || opal_mem_hooks_init())
        return -1;
    if (mca_base_framework_open(&opal_memory_base_framework, 0) || !opal_mem_hooks_support_level())
        return -1;
    return opal_mem_hooks_register_release(on_hook, NULL);
}

int adapter_stop(void)
{
    int error = opal_mem_hooks_unregister_release(on_hook);
    return error ? error : mca_base_framework_close(&opal_memory_base_framework);
}
