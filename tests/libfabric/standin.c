#include "standin.h"

#include <rdma/providers/fi_prov.h>
#include <stdlib.h>

extern struct standin standin;

static struct entry {
    const char *start, *end;
} entries[1024];
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static int evict(const char *start, size_t length)
{
    int count = 0;
    for (struct entry *entry = entries; entry < entries + 1024; entry++) {
        if ((uintptr_t)entry->start < (uintptr_t)start + length && start < entry->end) {
            *entry = (struct entry){0};
            count++;
        }
    }
    return count;
}

static bool look_up(const char *start, size_t length)
{
    struct fid_mem_monitor *monitor = standin.monitor;
    for (struct entry *entry = entries; entry < entries + 1024; entry++)
        if (entry->start == start && entry->end == start + length &&
            monitor->export_ops->valid(monitor, start, length))
            return true;
    evict(start, length);
    return false;
}

static void enter(const char *start, size_t length)
{
    struct fid_mem_monitor *monitor = standin.monitor;
    struct entry *vacant = entries;
    while (vacant->start)
        vacant++;
    if (monitor->export_ops->subscribe(monitor, start, length) == 0)
        *vacant = (struct entry){start, start + length};
}

static bool hit_locked(const void *address, size_t length)
{
    bool found = look_up(address, length);
    if (!found)
        enter(address, length);
    return found;
}

/* Weak, so that the call goes through a relocation, as libfabric's to libibverbs does. */
__attribute__((weak)) void *ibv_reg_mr(void *domain, const void *address, size_t length, int access)
{
    return NULL;
}

int ibv_is_fork_initialized(void)
{
    return standin.fork_status;
}

static bool hit(const void *address, size_t length)
{
    pthread_mutex_lock(&standin.cache_lock);
    bool found = look_up(address, length);
    pthread_mutex_unlock(&standin.cache_lock);
    if (found)
        return true;
    if (!standin.pins_unseen)
        ibv_reg_mr(NULL, address, length, 0);
    if (standin.after_pinning)
        standin.after_pinning();
    pthread_mutex_lock(&standin.cache_lock);
    enter(address, length);
    pthread_mutex_unlock(&standin.cache_lock);
    return false;
}

static void open_domain(void)
{
    pthread_mutex_lock(&state_lock);
    struct fid_mem_monitor *monitor = standin.monitor;
    require(monitor && monitor->export_ops->start(monitor) == 0);
    started = true;
    pthread_mutex_unlock(&state_lock);
}

static void close_domain(void)
{
    pthread_mutex_lock(&standin.cache_lock);
    evict(NULL, SIZE_MAX);
    pthread_mutex_unlock(&standin.cache_lock);
    pthread_mutex_lock(&state_lock);
    struct fid_mem_monitor *monitor = standin.monitor;
    monitor->export_ops->stop(monitor);
    started = false;
    pthread_mutex_unlock(&state_lock);
}

struct standin standin = {
    .version = FI_VERSION(1, 14),
    .cache_lock = PTHREAD_MUTEX_INITIALIZER,
    .open_domain = open_domain,
    .close_domain = close_domain,
    .hit = hit,
    .hit_locked = hit_locked,
};

__attribute__((destructor)) static void finish(void)
{
    require(!standin.monitor);
}

uint32_t fi_version(void)
{
    return standin.version;
}

int fi_getparams(struct fi_param **parameters, int *count)
{
    standin.initialised = true;
    *parameters = calloc(1, sizeof **parameters);
    **parameters = (struct fi_param){"FI_MR_CACHE_MONITOR", .help_string = standin.monitor_help};
    *count = 1;
    return 0;
}

void fi_freeparams(struct fi_param *parameters)
{
    free(parameters);
}

int fi_param_get(struct fi_provider *provider, const char *name, void *value)
{
    return standin.initialised ? -FI_ENODATA : -FI_ENOENT;
}

static int free_object(struct fid *fid)
{
    free(fid);
    return 0;
}

static int close_shared(struct fid *fid)
{
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops operations = {.size = sizeof operations, .close = free_object};
    static struct fi_ops shared_operations = {.size = sizeof operations, .close = close_shared};
    static struct fid_fabric shared = {.fid.ops = &shared_operations};
    standin.initialised = true;
    if (standin.shares_fabric) {
        *fabric = &shared;
        return 0;
    }
    *fabric = calloc(1, sizeof **fabric);
    (*fabric)->fid.ops = &operations;
    return 0;
}

#ifndef WITHOUT_FI_OPEN
int fi_fabric2(struct fi_info *info, struct fid_fabric **fabric, uint64_t flags, void *context)
{
    require(standin.monitor);
    return fi_fabric(NULL, fabric, context);
}

static void notify(struct fid_mem_monitor *monitor, const void *address, size_t length)
{
    pthread_mutex_lock(&standin.cache_lock);
    require(monitor == standin.monitor);
    standin.evictions += evict(address, length);
    pthread_mutex_unlock(&standin.cache_lock);
}

static int close_import(struct fid *fid)
{
    pthread_mutex_lock(&state_lock);
    require(!started);
    standin.monitor = NULL;
    pthread_mutex_unlock(&state_lock);
    return 0;
}

static int import(struct fid *cache, struct fid *fid, uint64_t flags)
{
    static struct fi_ops operations = {.size = sizeof operations, .close = close_import};
    static struct fi_ops_mem_notify notification = {sizeof notification, notify};
    struct fid_mem_monitor *monitor = (struct fid_mem_monitor *)fid;
    require(standin.initialised && fid->fclass == FI_CLASS_MEM_MONITOR);
    if (standin.monitor)
        return -FI_EBUSY;
    fid->ops = &operations;
    monitor->import_ops = &notification;
    standin.monitor = monitor;
    return 0;
}

int fi_open(uint32_t version, const char *name, void *attributes, size_t length, uint64_t flags,
            struct fid **fid, void *context)
{
    static struct fi_ops operations = {sizeof operations, .close = free_object, .bind = import};
    require(standin.version >= FI_VERSION(1, 14));
    *fid = calloc(1, sizeof **fid);
    (*fid)->ops = &operations;
    return 0;
}
#endif
