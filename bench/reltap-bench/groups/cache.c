/* The cache group: a hit (get + put) beside UCX's registration cache. */
#include "bench.h"

#include <reltap/reltap.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef HAVE_UCX
#include <limits.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
#endif

enum { MANY = 10000, MESSAGE = 1024, BATCHES = 11, HITS = MANY, THREADS = 2 };

struct contender {
    bool (*open)(void);
    void (*hit_all)(unsigned thread, unsigned count);
};

struct setting {
    const struct contender *contender;
    unsigned regions; /* for each thread */
    unsigned threads;
};

static char *buffers[THREADS][HITS];
static atomic_uint registrations;
static reltap_cache *caches[THREADS];

static int count_ours(reltap_region *region, void *data)
{
    registrations++;
    return 0;
}

static void drop_ours(const reltap_region *region, void *data)
{
}

static reltap_cache *open_one(void)
{
    const reltap_cache_options options = {
        .size = sizeof options, .register_region = count_ours, .deregister_region = drop_ours};
    reltap_session *session;
    reltap_cache *cache = NULL;
    if (reltap_open(NULL, &session) || reltap_cache_open(session, &options, &cache))
        bench_fail("%s", reltap_error());
    return cache;
}

static bool open_ours(void)
{
    caches[0] = caches[1] = open_one();
    return true;
}

/* The control: threads that share nothing show what the machine itself adds for a second one. */
static bool open_one_each(void)
{
    for (unsigned thread = 0; thread < THREADS; thread++)
        caches[thread] = open_one();
    return true;
}

static void hit_ours(unsigned thread, unsigned count)
{
    reltap_cache *cache = caches[thread];
    for (unsigned i = 0; i < count; i++) {
        const reltap_region *region;
        BENCH_REQUIRE(reltap_cache_get(cache, buffers[thread][i], MESSAGE, PROT_READ, &region) ==
                      0);
        reltap_cache_put(cache, region);
    }
}

static const struct contender ours = {open_ours, hit_ours}, unshared = {open_one_each, hit_ours};

#ifdef HAVE_UCX
static ucs_rcache_t *rcache;

static ucs_status_t count_theirs(void *context, ucs_rcache_t *owner, void *argument,
                                 ucs_rcache_region_t *region, uint16_t flags)
{
    registrations++;
    return UCS_OK;
}

static void drop_theirs(void *context, ucs_rcache_t *owner, ucs_rcache_region_t *region)
{
}

static void describe_theirs(void *context, ucs_rcache_t *owner, ucs_rcache_region_t *region,
                            char *text, size_t room)
{
    *text = '\0';
}

static bool open_theirs(void)
{
    static const ucs_rcache_ops_t ops = {
        .mem_reg = count_theirs, .mem_dereg = drop_theirs, .dump_region = describe_theirs};
    const ucs_rcache_params_t parameters = {.region_struct_size = sizeof(ucs_rcache_region_t),
                                            .alignment = getpagesize(),
                                            .max_alignment = getpagesize(),
                                            .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                            .ops = &ops,
                                            .max_regions = ULONG_MAX,
                                            .max_size = SIZE_MAX,
                                            .max_unreleased = SIZE_MAX};
    return ucs_rcache_create(&parameters, "bench", NULL, &rcache) == UCS_OK;
}

static void hit_theirs(unsigned thread, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        ucs_rcache_region_t *region;
        BENCH_REQUIRE(
            ucs_rcache_get(rcache, buffers[thread][i], MESSAGE, PROT_READ, NULL, &region) == 0);
        ucs_rcache_region_put(rcache, region);
    }
}

static const struct contender theirs = {open_theirs, hit_theirs};
#else
static const struct contender theirs;
#endif

static const struct setting *setting;

/* The regions lie a page apart, so that none merge, and are visited in a random order. */
static void lay_out(char **order, unsigned regions)
{
    size_t stride = 2 * (size_t)getpagesize();
    char *memory = mmap(NULL, regions * stride, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    BENCH_REQUIRE(memory != MAP_FAILED);
    for (unsigned i = 0; i < HITS; i++) {
        unsigned other = random() % (i + 1);
        order[i] = order[other];
        order[other] = memory + i % regions * stride;
    }
}

static bool prepare(const void *argument)
{
    setting = argument;
    if (!setting->contender->open || !setting->contender->open())
        return false;
    for (unsigned thread = 0; thread < setting->threads; thread++) {
        lay_out(buffers[thread], setting->regions);
        setting->contender->hit_all(thread, HITS);
    }
    return true;
}

/* A batch is shorter than a time slice, so threads that did not meet first could take turns. */
static void meet_other_threads(void)
{
    enum { SPINS_PER_YIELD = 1 << 20 };
    static atomic_uint arrivals;
    unsigned all = (arrivals++ / setting->threads + 1) * setting->threads;
    for (unsigned spins = 1; arrivals < all; spins++)
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
}

static double time_hits(unsigned thread)
{
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        meet_other_threads();
        double start = bench_now();
        setting->contender->hit_all(thread, HITS);
        times[batch] = (bench_now() - start) / HITS;
    }
    return bench_median(times, BATCHES);
}

static double sample_time(const void *unused)
{
    double time = bench_threads(setting->threads, time_hits);
    BENCH_REQUIRE(registrations == setting->regions * setting->threads);
    return time;
}

static void hit_once(void *unused)
{
    setting->contender->hit_all(0, 1);
}

static double sample_instructions(const void *unused)
{
    return bench_instructions(hit_once, NULL);
}

static struct bench_peer peer(const char *name, double (*sample)(const void *),
                              const struct setting *argument)
{
    return (struct bench_peer){name, prepare, sample, argument, 0};
}

static void measure_one_thread(const char *name, unsigned regions)
{
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {peer("reltap", sample_time, &(struct setting){&ours, regions, 1}),
                  peer("ucs_rcache", sample_time, &(struct setting){&theirs, regions, 1})},
        .rounds = 61,
        .against = "ucs_rcache",
        .at_most = 0.5});
}

static void measure_two_threads(const char *name, unsigned regions)
{
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {peer("reltap, 2 threads", sample_time, &(struct setting){&ours, regions, 2}),
                  peer("reltap, 1 thread", sample_time, &(struct setting){&ours, regions, 1}),
                  peer("reltap, 2 threads, 2 caches", sample_time,
                       &(struct setting){&unshared, regions, 2}),
                  peer("ucs_rcache, 2 threads", sample_time,
                       &(struct setting){&theirs, regions, 2})},
        .rounds = 21,
        .against = "reltap, 1 thread",
        .at_most = 1.3});
}

void bench_group(void)
{
    measure_one_thread("hit (get + put), 1 region", 1);
    measure_one_thread("hit (get + put), 10,000 regions", MANY);
    measure_two_threads("hit (get + put), 1 region for each thread", 1);
    measure_two_threads("hit (get + put), 10,000 regions for each thread", MANY);
    bench_run(&(struct bench_measure){
        .name = "hit (get + put)",
        .unit = "instructions",
        .peers = {peer("reltap", sample_instructions, &(struct setting){&ours, 1, 1}),
                  peer("ucs_rcache", sample_instructions, &(struct setting){&theirs, 1, 1})},
        .against = "ucs_rcache"});
}
