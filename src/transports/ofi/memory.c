/* Registers memory in the mode that the provider asks for: our own frames for as long as they
 * live, and the users' buffers through the cache. */
#include <sys/mman.h>

#include "transports/ofi/ofi.h"

int ofi_open_cache(struct ofi_endpoint *endpoint, uint64_t max_bytes)
{
    if (!(endpoint->info->domain_attr->mr_mode & FI_MR_LOCAL))
        return 0;
    reltap_ofi_options binding = {.size = sizeof binding, .endpoint = endpoint->ep};
    int error = reltap_ofi_open(endpoint->domain, endpoint->info, &binding, &endpoint->registrar);
    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = reltap_ofi_register,
                                    .deregister_region = reltap_ofi_deregister,
                                    .data = endpoint->registrar,
                                    .max_bytes = max_bytes};
    return error ? error : reltap_cache_open(endpoint->session, &options, &endpoint->cache);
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
    if (endpoint->registrar) {
        reltap_region region = {sizeof region, FI_SEND | FI_RECV, pages, length, NULL, 0, 0};
        int error = reltap_ofi_register(&region, endpoint->registrar);
        if (error) {
            munmap(pages, length);
            return ofi_error(error, "register frames (see ulimit -l)");
        }
        frames->registration = region.handle;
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
