/* Registers memory in the mode that the provider asks for: our own frames for as long as they
 * live, and the users' buffers through the cache. */
#include <sys/mman.h>

#include "transports/ofi/ofi.h"

static bool needs(const struct ofi_endpoint *endpoint, int mode)
{
    return endpoint->info->domain_attr->mr_mode & mode;
}

/* Returns libfabric's code. */
static int register_range(struct ofi_endpoint *endpoint, void *address, size_t length,
                          uint64_t access, struct fid_mr **registration)
{
    /* A provider that makes its own keys ignores ours. */
    struct fid_mr *made;
    int code = fi_mr_reg(endpoint->domain, address, length, access, 0, ++endpoint->last_key, 0,
                         &made, NULL);
    if (code)
        return code;
    if (needs(endpoint, FI_MR_ENDPOINT) &&
        ((code = fi_mr_bind(made, &endpoint->ep->fid, 0)) || (code = fi_mr_enable(made)))) {
        fi_close(&made->fid);
        return code;
    }
    *registration = made;
    return 0;
}

static int register_region(reltap_region *region, void *endpoint)
{
    struct fid_mr *registration = NULL;
    int code =
        register_range(endpoint, region->address, region->length, region->access, &registration);
    region->handle = registration;
    return code ? ofi_errno(code) : 0;
}

static void deregister_region(const reltap_region *region, void *endpoint)
{
    fi_close(&((struct fid_mr *)region->handle)->fid);
}

int ofi_open_cache(struct ofi_endpoint *endpoint, uint64_t max_bytes)
{
    if (!needs(endpoint, FI_MR_LOCAL))
        return 0;
    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = register_region,
                                    .deregister_region = deregister_region,
                                    .data = endpoint,
                                    .max_bytes = max_bytes};
    return reltap_cache_open(endpoint->session, &options, &endpoint->cache);
}

bool ofi_hold(struct ofi_endpoint *endpoint, struct bulk *bulk, const void *buffer, uint64_t length,
              uint32_t access)
{
    bulk->moved = 0;
    if (!endpoint->cache)
        return true;
    if (reltap_cache_get(endpoint->cache, buffer, length, access, &bulk->region) < 0)
        return false;
    bulk->descriptor = fi_mr_desc(bulk->region->handle);
    return true;
}

void ofi_let_go(struct ofi_endpoint *endpoint, struct bulk *bulk)
{
    if (bulk->region)
        reltap_cache_put(endpoint->cache, bulk->region);
    bulk->region = NULL;
    bulk->offer = 0;
}

int ofi_map_frames(struct ofi_endpoint *endpoint, struct frames *frames, size_t count)
{
    size_t length = count * sizeof *frames->frame;
    void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return transport_errno("allocate frames");
    /* Copy-on-write must not take them from under their registration. */
    madvise(pages, length, MADV_DONTFORK);
    if (needs(endpoint, FI_MR_LOCAL)) {
        int code =
            register_range(endpoint, pages, length, FI_SEND | FI_RECV, &frames->registration);
        if (code) {
            munmap(pages, length);
            return ofi_error(code, "register frames (see ulimit -l)");
        }
        frames->descriptor = fi_mr_desc(frames->registration);
    }
    frames->frame = pages;
    frames->count = count;
    return 0;
}

void ofi_unregister_frames(struct frames *frames)
{
    if (frames->registration)
        fi_close(&frames->registration->fid);
    frames->registration = NULL;
}

void ofi_unmap_frames(struct frames *frames)
{
    ofi_unregister_frames(frames);
    if (frames->frame)
        munmap(frames->frame, frames->count * sizeof *frames->frame);
    frames->frame = NULL;
}
