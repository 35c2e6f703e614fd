/* The hooks group: the instructions that monitoring adds to a call. */
#include "bench.h"
#include "hooks.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WARM_UP = 3 };

static void unmap_page(void *address)
{
    munmap(address, page);
}

/* Counts the last of a few calls, when symbols are bound and every path has been taken. */
static double count_unmap(char *pages)
{
    for (size_t i = 0; i < WARM_UP; i++)
        unmap_page(pages + i * page);
    last_reported = NULL;
    return bench_instructions(unmap_page, pages + WARM_UP * page);
}

static double count_delivered(const void *name)
{
    char *pages = reserve((WARM_UP + 1) * page);
    for (size_t i = 0; i <= WARM_UP; i++)
        watch(pages + i * page, page);
    double count = count_unmap(pages);
    BENCH_REQUIRE(!name || last_reported == pages + WARM_UP * page);
    return count;
}

/* The pages on either side are watched. */
static double count_unwatched(const void *name)
{
    char *pages = reserve((WARM_UP + 3) * page);
    watch(pages, page);
    watch(pages + (WARM_UP + 2) * page, page);
    double count = count_unmap(pages + page);
    require_heard(munmap);
    return count;
}

static void allocate_and_free(void *size)
{
    void *volatile block = malloc((size_t)size);
    free(block);
}

static double count_block(size_t size)
{
    watch(reserve(page), page);
    for (size_t i = 0; i < WARM_UP; i++)
        allocate_and_free((void *)size);
    double count = bench_instructions(allocate_and_free, (void *)size);
    require_heard(munmap);
    return count;
}

static double count_large_block(const void *name)
{
    return count_block((size_t)64 << 20);
}

static double count_small_block(const void *name)
{
    return count_block(64);
}

static void measure(const char *call, double (*count)(const void *))
{
    static const char *const states[][2] = {{"reltap", "one subscriber"},
                                            {"busy", "three with 10,000 watches each"}};
    for (size_t i = 0; i < 2; i++) {
        char name[128];
        snprintf(name, sizeof name, "added to %s; %s", call, states[i][1]);
        struct bench_measure row = {.name = name,
                                    .unit = "instructions",
                                    .peers = {{"reltap", start_monitor, count, states[i][0], 0},
                                              {"Open MPI", start_monitor, count, "ompi", 0},
                                              {"UCX", start_monitor, count, "ucx", 0},
                                              {"unhooked", start_monitor, count, NULL, 0}},
                                    .against = "Open MPI"};
        bench_sample(&row);
        struct bench_peer *unhooked = &row.peers[3];
        for (struct bench_peer *peer = row.peers; peer < unhooked; peer++)
            peer->value -= unhooked->value;
        unhooked->name = NULL;
        bench_report(&row);
    }
}

void measure_instructions(void)
{
    measure("a munmap that is delivered", count_delivered);
    measure("a munmap that is not watched", count_unwatched);
    measure("malloc and free of 64 MiB", count_large_block);
    measure("malloc and free of 64 bytes", count_small_block);
}
