/* reltap's cache and UCX's, behind one interface. */
#include "cache.h"

#include <reltap/reltap.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef HAVE_UCX
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
#endif

unsigned long registrations, deregistrations;
struct pinning pinning;
static reltap_cache *caches[THREADS];

char *reserve(size_t length)
{
    char *memory =
        mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    BENCH_REQUIRE(memory != MAP_FAILED);
    return memory;
}

static int count_ours(reltap_region *region, void *data)
{
    registrations++;
    return pinning.pin ? pinning.pin(region, pinning.data) : 0;
}

static void drop_ours(const reltap_region *region, void *data)
{
    deregistrations++;
    if (pinning.pin)
        pinning.unpin(region, pinning.data);
}

static reltap_cache *open_one(unsigned long max_regions)
{
    const reltap_cache_options options = {.size = sizeof options,
                                          .register_region = count_ours,
                                          .deregister_region = drop_ours,
                                          .max_regions = max_regions};
    reltap_session *session;
    reltap_cache *cache = NULL;
    if (reltap_open(NULL, &session) || reltap_cache_open(session, &options, &cache))
        bench_fail("%s", reltap_error());
    return cache;
}

static bool open_ours(unsigned long max_regions)
{
    caches[0] = caches[1] = open_one(max_regions);
    return true;
}

static bool open_one_each(unsigned long max_regions)
{
    for (unsigned thread = 0; thread < THREADS; thread++)
        caches[thread] = open_one(max_regions);
    return true;
}

static void use_ours(unsigned thread, char *const *buffers, unsigned count, size_t length)
{
    reltap_cache *cache = caches[thread];
    for (unsigned i = 0; i < count; i++) {
        const reltap_region *region;
        BENCH_REQUIRE(reltap_cache_get(cache, buffers[i], length, PROT_READ, &region) == 0);
        reltap_cache_put(cache, region);
    }
}

const struct contender ours = {open_ours, use_ours}, unshared = {open_one_each, use_ours};

#ifdef HAVE_UCX
static ucs_rcache_t *rcache;

/* The key of a real pin follows UCX's own record. */
static uint64_t *key_of(ucs_rcache_region_t *region)
{
    return (uint64_t *)(region + 1);
}

static ucs_status_t count_theirs(void *context, ucs_rcache_t *owner, void *argument,
                                 ucs_rcache_region_t *region, uint16_t flags)
{
    reltap_region pages = {.size = sizeof pages,
                           .address = (void *)region->super.start,
                           .length = region->super.end - region->super.start};
    int error = count_ours(&pages, NULL);
    *key_of(region) = pages.key;
    return error ? UCS_ERR_IO_ERROR : UCS_OK;
}

static void drop_theirs(void *context, ucs_rcache_t *owner, ucs_rcache_region_t *region)
{
    drop_ours(&(reltap_region){.key = *key_of(region)}, NULL);
}

static void describe_theirs(void *context, ucs_rcache_t *owner, ucs_rcache_region_t *region,
                            char *text, size_t room)
{
    *text = '\0';
}

static bool open_theirs(unsigned long max_regions)
{
    static const ucs_rcache_ops_t ops = {
        .mem_reg = count_theirs, .mem_dereg = drop_theirs, .dump_region = describe_theirs};
    const ucs_rcache_params_t parameters = {.region_struct_size =
                                                sizeof(ucs_rcache_region_t) + sizeof(uint64_t),
                                            .alignment = getpagesize(),
                                            .max_alignment = getpagesize(),
                                            .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                            .ops = &ops,
                                            .max_regions = max_regions,
                                            .max_size = SIZE_MAX,
                                            .max_unreleased = SIZE_MAX};
    return ucs_rcache_create(&parameters, "bench", NULL, &rcache) == UCS_OK;
}

static void use_theirs(unsigned thread, char *const *buffers, unsigned count, size_t length)
{
    for (unsigned i = 0; i < count; i++) {
        ucs_rcache_region_t *region;
        BENCH_REQUIRE(ucs_rcache_get(rcache, buffers[i], length, PROT_READ, NULL, &region) == 0);
        ucs_rcache_region_put(rcache, region);
    }
}

const struct contender theirs = {open_theirs, use_theirs};
#else
static bool is_missing(unsigned long max_regions)
{
    return false;
}

const struct contender theirs = {is_missing, NULL};
#endif
