/* The mpi group: a job over shared memory under `patch-audit run --mpi`, beside the same job under
 * its stack's own hooks. Each sample is a whole job, which gives every measure at once. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

#define UNDER_RELTAP BUILD_DIR "/bin/patch-audit run --mpi --report --"

enum { MEASURES = 3, ROUNDS = 11 };

static const struct {
    const char *name, *unit;
    double at_most;
} MEASURE[MEASURES] = {
    {"MPI_Init", "ms", 1.1},
    {"round trip, 4 KiB from the heap", "us", 1.05},
    {"round trip, 512 KiB unmapped by each free", "us", 1.05},
};

struct stack {
    const char *name, *options;
    bool has_hooks;
};

/* Where the stack has hooks of its own, reltap must have taken their place. */
static void run_job(const struct stack *stack, const char *prefix, double values[][ROUNDS],
                    unsigned round)
{
    char line[4096];
    snprintf(line, sizeof line, LAUNCH " " MPIRUN " %s %s " RANK " 4096 524288 2>&1 </dev/null",
             stack->options, prefix);
    FILE *job = popen(line, "r");
    BENCH_REQUIRE(job);
    int count = 0;
    bool fed = false;
    while (fgets(line, sizeof line, job)) {
        fed |= strstr(line, "fed by reltap, ") != NULL;
        if (count < MEASURES && sscanf(line, "%lf", &values[count][round]) == 1)
            count++;
    }
    BENCH_REQUIRE(pclose(job) == 0 && count == MEASURES);
    BENCH_REQUIRE(fed || !stack->has_hooks || !*prefix);
}

static void measure(const struct stack *stack)
{
    double ours[MEASURES][ROUNDS], own[MEASURES][ROUNDS];
    unsigned rounds = bench_is_quick() ? 1 : ROUNDS;
    for (unsigned round = 0; round < rounds; round++) {
        run_job(stack, UNDER_RELTAP, ours, round);
        run_job(stack, "", own, round);
    }
    for (int i = 0; i < MEASURES; i++) {
        char name[100];
        snprintf(name, sizeof name, "%s: %s", stack->name, MEASURE[i].name);
        bench_report(&(struct bench_measure){
            .name = name,
            .unit = MEASURE[i].unit,
            .peers = {{"reltap", .value = bench_median(ours[i], rounds)},
                      {"own hooks", .value = bench_median(own[i], rounds)}},
            .against = "own hooks",
            .at_most = MEASURE[i].at_most,
        });
    }
}

/* Over vader Open MPI 4 has no cache and no hooks. Over UCX both it and UCX patch libc. */
void bench_group(void)
{
    measure(&(struct stack){"vader", "--mca pml ob1 --mca btl self,vader", false});
    measure(&(struct stack){"UCX",
                            "-x UCX_TLS=sm,self --mca pml ucx --mca pml_ucx_tls any "
                            "--mca pml_ucx_devices any --mca btl self",
                            true});
}
