#include "load.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool adapter_load(struct adapter *adapter, const char *name)
{
    if (strcmp(name, "ucx-got") == 0) {
        if (!UCX_GOT_MODE_WORKS)
            return false;
        setenv("UCX_MEM_MMAP_HOOK_MODE", "reloc", 1);
        name = "ucx";
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.so", ADAPTER_DIR, name);
    void *handle = dlopen(path, RTLD_NOW);
    if (!handle)
        return false;
    adapter->handle = handle;
    adapter->start = dlsym(handle, "adapter_start");
    adapter->watch = dlsym(handle, "adapter_watch");
    adapter->sync = dlsym(handle, "adapter_sync");
    adapter->stop = dlsym(handle, "adapter_stop");
    return true;
}
