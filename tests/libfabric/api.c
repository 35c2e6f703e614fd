#include "api.h"

#include <dlfcn.h>
#include <rdma/fi_ext.h>

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

int silent_monitor_starts;

void *load_libfabric(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fail_msg("%s", dlerror());
    return library;
}

struct fid_fabric *open_shm_fabric(void *library, __typeof__(fi_fabric) *open)
{
    static char name[] = "shm";
    struct fi_fabric_attr attributes = {
        .name = name, .prov_name = name, .api_version = FI_VERSION(1, 14)};
    struct fid_fabric *fabric = NULL;
    assert_int_equal((open ? open : FUNCTION(library, fi_fabric))(&attributes, &fabric, NULL), 0);
    return fabric;
}

static int start(struct fid_mem_monitor *monitor)
{
    silent_monitor_starts++;
    return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
}

static int subscribe(struct fid_mem_monitor *monitor, const void *address, size_t length)
{
    return 0;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *address, size_t length)
{
}

static bool valid(struct fid_mem_monitor *monitor, const void *address, size_t length)
{
    return true;
}

struct fid *import_silent_monitor(void *library)
{
    static struct fi_ops_mem_monitor operations = {
        sizeof operations, start, stop, subscribe, unsubscribe, valid,
    };
    static struct fid_mem_monitor monitor = {
        .fid.fclass = FI_CLASS_MEM_MONITOR,
        .export_ops = &operations,
    };
    struct fi_param *parameters;
    struct fid *cache;
    int count;
    assert_int_equal(FUNCTION(library, fi_getparams)(&parameters, &count), 0);
    FUNCTION(library, fi_freeparams)(parameters);
    assert_int_equal(
        FUNCTION(library, fi_open)(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL), 0);
    int result = fi_import_fid(cache, &monitor.fid, 0);
    fi_close(cache);
    assert_true(result == 0 || result == -FI_EBUSY);
    return result == 0 ? &monitor.fid : NULL;
}

bool has_imported_monitor(void *library)
{
    struct fid *probe = import_silent_monitor(library);
    if (probe)
        fi_close(probe);
    return !probe;
}
