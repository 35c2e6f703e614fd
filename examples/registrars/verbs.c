/* Caches registrations with the first RDMA device. It prints one lkey three times, and after the
 * buffer has been freed, another. */
#include <infiniband/verbs.h>
#include <reltap/verbs.h>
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
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *device = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
    struct ibv_pd *pd = device ? ibv_alloc_pd(device) : NULL;
    if (!pd) {
        fputs("no RDMA device can be opened\n", stderr);
        return 1;
    }

    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = reltap_verbs_register,
                                    .deregister_region = reltap_verbs_deregister,
                                    .data = pd};
    reltap_session *session;
    reltap_cache *cache;
    require(reltap_open(NULL, &session));
    require(reltap_cache_open(session, &options, &cache));

    for (int round = 0; round < 2; round++) {
        char *buffer = malloc(BLOCK);
        for (int send = 0; send < 3; send++) {
            const reltap_region *region;
            require(reltap_cache_get(cache, buffer, LENGTH, IBV_ACCESS_LOCAL_WRITE, &region));
            printf("lkey %#x\n", (unsigned)region->key); /* post here, and put on completion */
            require(reltap_cache_put(cache, region));
        }
        free(buffer);
    }

    require(reltap_close(session));
    ibv_free_device_list(devices);
    return ibv_dealloc_pd(pd) || ibv_close_device(device);
}
