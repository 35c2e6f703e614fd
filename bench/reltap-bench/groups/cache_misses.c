/* What a miss (get + put) costs with no pin, and how much memory a region takes. */
#include "cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One pass over buffers that the cache has not seen, in a new process. They lie a page apart, so
 * that none merge. */
struct pass {
    const struct contender *contender;
    unsigned count;
    size_t length;
    unsigned long max_regions;
    bool shuffled;
};

static char **buffers;

static bool prepare(const void *argument)
{
    const struct pass *pass = argument;
    size_t stride = pass->length + (size_t)getpagesize();
    char *memory = reserve(pass->count * stride);
    buffers = calloc(pass->count, sizeof *buffers);
    BENCH_REQUIRE(buffers);
    for (unsigned i = 0; i < pass->count; i++) {
        unsigned other = pass->shuffled ? random() % (i + 1) : i;
        buffers[i] = buffers[other];
        buffers[other] = memory + i * stride;
    }
    return pass->contender->open(pass->max_regions);
}

static double sample_time(const void *argument)
{
    const struct pass *pass = argument;
    double start = bench_now();
    pass->contender->use_all(0, buffers, pass->count, pass->length);
    double time = (bench_now() - start) / pass->count;
    BENCH_REQUIRE(registrations == pass->count);
    BENCH_REQUIRE(registrations - deregistrations ==
                  (pass->count < pass->max_regions ? pass->count : pass->max_regions));
    return time;
}

static double resident_bytes(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "re");
    BENCH_REQUIRE(file && fgets(line, sizeof line, file));
    fclose(file);
    char *second;
    strtoul(line, &second, 10);
    return strtod(second, NULL) * getpagesize();
}

static double sample_memory(const void *argument)
{
    double before = resident_bytes();
    sample_time(argument);
    return (resident_bytes() - before) / ((const struct pass *)argument)->count;
}

static void measure(const char *name, double (*sample)(const void *), struct pass pass,
                    double at_most)
{
    struct pass our_pass = pass, their_pass = pass;
    our_pass.contender = &ours;
    their_pass.contender = &theirs;
    bench_run(&(struct bench_measure){.name = name,
                                      .unit = sample == sample_time ? "ns" : "bytes",
                                      .peers = {{"reltap", prepare, sample, &our_pass, 0},
                                                {"ucs_rcache", prepare, sample, &their_pass, 0}},
                                      .rounds = sample == sample_time ? 15 : 1,
                                      .fresh = true,
                                      .against = "ucs_rcache",
                                      .at_most = at_most});
}

void measure_misses(void)
{
    size_t page = (size_t)getpagesize();
    measure("miss (get + put), one page, 100,000 in order of address", sample_time,
            (struct pass){NULL, 100000, page, ULONG_MAX, false}, 0);
    measure("miss (get + put), one page, 100,000 in random order", sample_time,
            (struct pass){NULL, 100000, page, ULONG_MAX, true}, 0);
    measure("miss (get + put) with an eviction, 1,000 regions kept", sample_time,
            (struct pass){NULL, 100000, page, 1000, false}, 0);
    measure("miss (get + put) of 16 MiB", sample_time,
            (struct pass){NULL, 4000, 16 << 20, ULONG_MAX, false}, 0);
    measure("memory for each of a million regions", sample_memory,
            (struct pass){NULL, 1000000, page, ULONG_MAX, false}, 1.5);
}
