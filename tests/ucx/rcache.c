#include "importing/rcache.h"

#include <limits.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>
#include <unistd.h>

struct region {
    ucs_rcache_region_t super;
    struct pin pin;
};

static ucs_rcache_t *rcache;
atomic_int registrations;
void (*after_pinning)(char *buffer);

static ucs_status_t on_register(void *context, ucs_rcache_t *cache, void *buffer,
                                ucs_rcache_region_t *region, uint16_t flags)
{
    ((struct region *)region)->pin = pin_byte(buffer);
    registrations++;
    if (after_pinning)
        after_pinning(buffer);
    return UCS_OK;
}

static void on_deregister(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region)
{
    unpin(((struct region *)region)->pin);
}

static void on_dump(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region, char *text,
                    size_t size)
{
    *text = '\0';
}

bool open_rcache(void)
{
    static const ucs_rcache_ops_t operations = {
        .mem_reg = on_register,
        .mem_dereg = on_deregister,
        .dump_region = on_dump,
    };
    ucs_rcache_params_t parameters = {
        .region_struct_size = sizeof(struct region),
#if UCP_API_VERSION < UCP_VERSION(1, 16)
        .alignment = (size_t)getpagesize(),
        .max_alignment = (size_t)getpagesize(),
#endif
        .ucm_events = UCM_EVENT_VM_UNMAPPED,
        .ops = &operations,
        .max_regions = ULONG_MAX,
        .max_size = SIZE_MAX,
        .max_unreleased = SIZE_MAX,
    };
    return ucs_rcache_create(&parameters, "test", NULL, &rcache) == UCS_OK;
}

void close_rcache(void)
{
    ucs_rcache_destroy(rcache);
}

char read_through_rcache(char *buffer)
{
    ucs_rcache_region_t *region;
#if UCP_API_VERSION < UCP_VERSION(1, 16)
    ucs_status_t status = ucs_rcache_get(rcache, buffer, BUFFER_SIZE, PROT_READ, buffer, &region);
#else
    ucs_status_t status = ucs_rcache_get(rcache, buffer, BUFFER_SIZE, (size_t)getpagesize(),
                                         PROT_READ, buffer, &region);
#endif
    assert_int_equal(status, UCS_OK);
    char byte = read_pin(((struct region *)region)->pin);
    ucs_rcache_region_put(rcache, region);
    return byte;
}
