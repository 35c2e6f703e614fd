/* The mpi group: programs under `patch-audit run --mpi`, beside the same under their libraries' own
 * hooks. Each sample is a whole run, which gives every measure at once. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

#define UNDER_RELTAP BUILD_DIR "/bin/patch-audit run --mpi --report --"
#define ALONE "OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self"

enum { MOST_MEASURES = 4, ROUNDS = 11 };

struct measure {
    const char *name, *unit;
    double at_most;
};

static const struct measure OF_A_JOB[] = {
    {"from exec to the end of MPI_Init", "ms", 1.1},
    {"round trip, 4 KiB from the heap", "us", 1.05},
    {"round trip, 512 KiB unmapped by each free", "us", 1.05},
};
static const struct measure OF_CALLS[] = {
    {"mmap and munmap", "ns", 1.0},
    {"ftruncate beside 1,000 file mappings", "ns", 2},
    {"ftruncate beside 30,000", "ns", 2},
    {"hit", "ns", 1.1},
};

struct subject {
    const char *name, *launcher, *program;
    const struct measure *measures;
    int count;
    bool has_hooks;
};

/* Where the library has hooks of its own, reltap must have taken their place. */
static void run(const struct subject *subject, const char *prefix, double values[][ROUNDS],
                unsigned round)
{
    char line[4096];
    snprintf(line, sizeof line, "%s %s %s 2>&1 </dev/null", subject->launcher, prefix,
             subject->program);
    FILE *job = popen(line, "r");
    BENCH_REQUIRE(job);
    int count = 0;
    bool fed = false;
    while (fgets(line, sizeof line, job)) {
        fed |= strstr(line, "fed by reltap, ") != NULL;
        if (count < subject->count && sscanf(line, "%lf", &values[count][round]) == 1)
            count++;
    }
    BENCH_REQUIRE(pclose(job) == 0 && count == subject->count);
    BENCH_REQUIRE(fed || !subject->has_hooks || !*prefix);
}

static void measure(const struct subject *subject)
{
    double ours[MOST_MEASURES][ROUNDS], own[MOST_MEASURES][ROUNDS];
    unsigned rounds = bench_is_quick() ? 1 : ROUNDS;
    for (unsigned round = 0; round < rounds; round++) {
        run(subject, UNDER_RELTAP, ours, round);
        run(subject, "", own, round);
    }
    for (int i = 0; i < subject->count; i++) {
        char name[100];
        snprintf(name, sizeof name, "%s: %s", subject->name, subject->measures[i].name);
        bench_report(&(struct bench_measure){
            .name = name,
            .unit = subject->measures[i].unit,
            .peers = {{"reltap", .value = bench_median(ours[i], rounds)},
                      {"own hooks", .value = bench_median(own[i], rounds)}},
            .against = "own hooks",
            .at_most = subject->measures[i].at_most,
        });
    }
}

#define JOB(options) LAUNCH " " MPIRUN " " options " " RANK " --start", RANK " 4096 524288"

/* Over vader Open MPI 4 has no cache and no hooks. Over UCX both it and UCX patch libc. */
void bench_group(void)
{
    static const struct subject SUBJECTS[] = {
        {"vader", JOB("--mca pml ob1 --mca btl self,vader"), OF_A_JOB, 3, false},
        {"UCX",
         JOB("-x UCX_TLS=sm,self --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any "
             "--mca btl self"),
         OF_A_JOB, 3, true},
        {"Open MPI's cache", ALONE, CALLS_OPENMPI, OF_CALLS, 3, true},
#ifdef CALLS_UCX
        {"UCX's cache", ALONE, CALLS_UCX, OF_CALLS, 4, true},
#endif
    };
    for (size_t i = 0; i < sizeof SUBJECTS / sizeof *SUBJECTS; i++)
        measure(&SUBJECTS[i]);
}
