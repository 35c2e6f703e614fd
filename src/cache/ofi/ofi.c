/* The libfabric registrar: registers in whatever mode the provider asks for. */
#include <reltap/ofi.h>

#include "base/sized.h"
#include "cache/registrar.h"

#include <dlfcn.h>
#include <errno.h>
#include <rdma/fi_endpoint.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Keys are tried in turn. After this many that are in use, the cache is asked to evict. */
enum { KEY_TRIES = 64 };

/* OFI_MR_NOCACHE, which is in no public header. It takes a registration past the provider's own
 * cache, which would hand back its old pin. A provider with no such cache ignores it or refuses it.
 */
#define PAST_PROVIDERS_CACHE (UINT64_C(1) << 60)

struct reltap_ofi {
    struct fid_domain *domain;
    struct fid_ep *endpoint; /* NULL unless regions must be bound to it */
    uint64_t first_key, last_key;
    _Atomic uint64_t keys_tried;
    _Atomic uint64_t flags; /* of fi_mr_reg */
    bool survives_fork;
};

/* libfabric does not say, but two providers register through libibverbs, which does. */
static bool survives_fork(const struct fi_info *info)
{
    const char *name = info->fabric_attr ? info->fabric_attr->prov_name : NULL;
    bool uses_verbs = name && (!strncmp(name, "verbs", 5) || !strncmp(name, "efa", 3));
    void *verbs = uses_verbs ? dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!verbs)
        return false;
    int (*fork_status)(void) = dlsym(verbs, "ibv_is_fork_initialized");
    bool survives = fork_status && fork_status();
    dlclose(verbs);
    return survives;
}

int reltap_ofi_open(struct fid_domain *domain, const struct fi_info *info,
                    const reltap_ofi_options *given, reltap_ofi **opened)
{
    if (!domain || !info || !info->domain_attr || !opened)
        return reltap_set_error(EINVAL, "reltap_ofi_open: `domain`, `info` or `ofi` is NULL");
    reltap_ofi_options options;
    int error = struct_read(&options, sizeof options, given, "reltap_ofi_options");
    if (error)
        return error;
    if (options.reserved)
        return reltap_set_error(EINVAL, "reltap_ofi_options: `reserved` is not 0");
    int mode = info->domain_attr->mr_mode;
    if (mode & FI_MR_ENDPOINT && !options.endpoint)
        return reltap_set_error(EINVAL, "reltap_ofi_options: FI_MR_ENDPOINT needs an `endpoint`");
    size_t key_size = info->domain_attr->mr_key_size;
    uint64_t last_key = key_size && key_size < sizeof last_key && !(mode & FI_MR_PROV_KEY)
                            ? (UINT64_C(1) << 8 * key_size) - 1
                            : FI_KEY_NOTAVAIL - 1;
    if (options.first_key > last_key)
        return reltap_set_error(EINVAL, "reltap_ofi_options: `first_key` does not fit in the "
                                        "provider's mr_key_size");
    reltap_ofi *ofi = malloc(sizeof *ofi);
    if (!ofi)
        return reltap_set_error(ENOMEM, "reltap_ofi_open: no memory for the registrar");
    *ofi = (reltap_ofi){.domain = domain,
                        .endpoint = mode & FI_MR_ENDPOINT ? options.endpoint : NULL,
                        .first_key = options.first_key,
                        .last_key = last_key,
                        .flags = PAST_PROVIDERS_CACHE,
                        .survives_fork = survives_fork(info)};
    *opened = ofi;
    return 0;
}

int reltap_ofi_close(reltap_ofi *ofi)
{
    free(ofi);
    return 0;
}

/* Returns libfabric's code. A provider that makes its own keys ignores ours. */
static int register_with_a_free_key(reltap_ofi *ofi, const reltap_region *region,
                                    struct fid_mr **mr)
{
    int code = -FI_ENOKEY;
    for (int tries = 0; code == -FI_ENOKEY && tries < KEY_TRIES; tries++) {
        uint64_t key = ofi->first_key + ofi->keys_tried++ % (ofi->last_key - ofi->first_key + 1);
        code = fi_mr_reg(ofi->domain, region->address, region->length, region->access, 0, key,
                         ofi->flags, mr, NULL);
    }
    return code;
}

static int refuse(int code)
{
    if (code == -FI_ENOMEM)
        return reltap_set_error(ENOMEM, "the provider is out of memory, or these pages would pass "
                                        "RLIMIT_MEMLOCK (ulimit -l)");
    int error = code == -FI_ENOKEY ? ENOSPC : code > -FI_ERRNO_OFFSET ? -code : EIO;
    return reltap_set_error(error, fi_strerror(-code));
}

int reltap_ofi_register(reltap_region *region, void *data)
{
    reltap_ofi *ofi = data;
    if (!region || !ofi)
        return reltap_set_error(EINVAL, "reltap_ofi_register: `region` or `ofi` is NULL");
    struct fid_mr *mr;
    int code = register_with_a_free_key(ofi, region, &mr);
    if (code == -FI_EBADFLAGS) {
        ofi->flags = 0;
        code = register_with_a_free_key(ofi, region, &mr);
    }
    if (code)
        return refuse(code);
    if (ofi->endpoint &&
        ((code = fi_mr_bind(mr, &ofi->endpoint->fid, 0)) || (code = fi_mr_enable(mr)))) {
        fi_close(&mr->fid);
        return refuse(code);
    }
    region->handle = mr;
    region->key = fi_mr_key(mr);
    if (ofi->survives_fork)
        mark_survives_fork(region);
    return 0;
}

void reltap_ofi_deregister(const reltap_region *region, void *ofi)
{
    int code = region && region->handle ? fi_close(&((struct fid_mr *)region->handle)->fid) : 0;
    if (code)
        refuse(code);
}
