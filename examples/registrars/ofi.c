/* Caches registrations with the first libfabric provider, which FI_PROVIDER can choose. It prints
 * one key three times, and after the buffer has been freed, another. */
#include <rdma/fi_domain.h>
#include <reltap/ofi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 1 << 20, BLOCK = 64 << 20 };

static void require(int result)
{
    if (result < 0) {
        fprintf(stderr, "%s\n", reltap_error());
        exit(1);
    }
}

int main(void)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    hints->caps = FI_RMA;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info) ||
        fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL)) {
        fputs("no libfabric domain can be opened\n", stderr);
        return 1;
    }

    reltap_ofi *ofi;
    require(reltap_ofi_open(domain, info, NULL, &ofi));
    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = reltap_ofi_register,
                                    .deregister_region = reltap_ofi_deregister,
                                    .data = ofi};
    reltap_session *session;
    reltap_cache *cache;
    require(reltap_open(NULL, &session));
    require(reltap_cache_open(session, &options, &cache));

    for (int round = 0; round < 2; round++) {
        char *buffer = malloc(BLOCK);
        for (int send = 0; send < 3; send++) {
            const reltap_region *region;
            require(reltap_cache_get(cache, buffer, LENGTH, FI_REMOTE_WRITE, &region));
            printf("key %#llx\n", (unsigned long long)region->key); /* for the peer that writes */
            require(reltap_cache_put(cache, region));
        }
        free(buffer);
    }

    require(reltap_close(session));
    require(reltap_ofi_close(ofi));
    fi_freeinfo(hints);
    fi_freeinfo(info);
    return fi_close(&domain->fid) || fi_close(&fabric->fid);
}
