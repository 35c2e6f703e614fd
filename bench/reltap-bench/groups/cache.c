/* The cache group, beside UCX's registration cache. This file measures a hit (get + put). */
#include "cache.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { MANY = 10000, MESSAGE = 1024, BATCHES = 11, HITS = MANY };

struct setting {
    const struct contender *contender;
    unsigned regions; /* for each thread */
    unsigned threads;
};

static char *buffers[THREADS][HITS];
static const struct setting *setting;

static void hit(unsigned thread, unsigned count)
{
    setting->contender->use_all(thread, buffers[thread], count, MESSAGE);
}

/* The regions lie a page apart, so that none merge, and are visited in a random order. */
static void lay_out(char **order, unsigned regions)
{
    size_t stride = 2 * (size_t)getpagesize();
    char *memory = reserve(regions * stride);
    for (unsigned i = 0; i < HITS; i++) {
        unsigned other = random() % (i + 1);
        order[i] = order[other];
        order[other] = memory + i % regions * stride;
    }
}

static bool prepare(const void *argument)
{
    setting = argument;
    if (!setting->contender->open(ULONG_MAX))
        return false;
    for (unsigned thread = 0; thread < setting->threads; thread++) {
        lay_out(buffers[thread], setting->regions);
        hit(thread, HITS);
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
        hit(thread, HITS);
        times[batch] = (bench_now() - start) / HITS;
    }
    return bench_median(times, BATCHES);
}

static double sample_time(const void *unused)
{
    double time = bench_threads(setting->threads, time_hits);
    BENCH_REQUIRE(registrations == (unsigned long)setting->regions * setting->threads);
    return time;
}

static void hit_once(void *unused)
{
    hit(0, 1);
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

static void measure_one_thread(const char *name, unsigned regions, double at_most)
{
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {peer("reltap", sample_time, &(struct setting){&ours, regions, 1}),
                  peer("ucs_rcache", sample_time, &(struct setting){&theirs, regions, 1})},
        .rounds = 61,
        .against = "ucs_rcache",
        .at_most = at_most});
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
    measure_one_thread("hit (get + put), 1 region", 1, 0.35);
    measure_one_thread("hit (get + put), 10,000 regions", MANY, 0.5);
    measure_two_threads("hit (get + put), 1 region for each thread", 1);
    measure_two_threads("hit (get + put), 10,000 regions for each thread", MANY);
    bench_run(&(struct bench_measure){
        .name = "hit (get + put)",
        .unit = "instructions",
        .peers = {peer("reltap", sample_instructions, &(struct setting){&ours, 1, 1}),
                  peer("ucs_rcache", sample_instructions, &(struct setting){&theirs, 1, 1})},
        .against = "ucs_rcache"});
    measure_misses();
#ifdef HAVE_URING
    measure_real_pins();
#endif
}
