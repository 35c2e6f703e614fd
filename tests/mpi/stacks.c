#include "stacks.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OPEN_MPI_OPTIONS \
    " --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca osc sm"

static const struct {
    const char *programs, *launcher, *rank;
} STACKS[] = {
    [SYSTEM_OPEN_MPI] = {"", "mpirun" OPEN_MPI_OPTIONS " --mca plm_rsh_agent false",
                         PROGRAM("mpi_rank_system")},
    [OPEN_MPI_5] = {CONDA "/openmpi/bin/",
                    "mpirun" OPEN_MPI_OPTIONS " --prtemca plm_ssh_agent false --mca coll ^ucc",
                    PROGRAM("mpi_rank_openmpi")},
    [MPICH] = {CONDA "/mpich/bin/", "mpiexec -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1",
               PROGRAM("mpi_rank_mpich")},
    [INTEL_MPI] = {CONDA "/intel-mpi/bin/",
                   "mpiexec -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1",
                   PROGRAM("mpi_rank_intel")},
};

const char *with_component(enum stack stack)
{
    static char variables[1024];
    snprintf(
        variables, sizeof variables,
        "env OMPI_MCA_memory_reltap_report=1 "
        "OMPI_MCA_mca_base_component_path=$(%sompi_info --path pkglibdir | awk '{print $2}'):%s",
        STACKS[stack].programs, BUILD_DIR "/lib/reltap/openmpi");
    return variables;
}

/* Open MPI 5's launcher refuses loopback where there is another interface. So outside the VM, which
 * has no network, Open MPI gets a network namespace with loopback alone. */
static const char *confinement(enum stack stack)
{
    static const char ONLY_LOOPBACK[] =
        "unshare -rn sh -c 'PATH=$PATH:/sbin ip link set lo up && exec \"$@\"' sh ";
    if (stack >= MPICH || access("/run/vm/command", F_OK) == 0)
        return "";
    if (run_shell("%s true", ONLY_LOOPBACK).status != 0)
        skip_because("user namespaces are not available");
    return ONLY_LOOPBACK;
}

struct outcome run_job(const struct job *job, int ranks, const char *prefix, const char *arguments)
{
    if (access(STACKS[job->stack].rank, X_OK) != 0)
        skip_because("conda-forge's MPI needs micromamba and scripts/vm-prepare-conda");
    char launcher[1024] = "";
    if (ranks != NO_LAUNCHER)
        snprintf(launcher, sizeof launcher, "%s%s -n %d", STACKS[job->stack].programs,
                 STACKS[job->stack].launcher, ranks);
    struct outcome outcome =
        run_shell("%s timeout 400 %s%s %s %s %s", job->variables, confinement(job->stack), launcher,
                  prefix, STACKS[job->stack].rank, arguments);
    if (outcome.status != 0) {
        fprintf(stderr, "%s%s", outcome.out, outcome.err);
        fail_msg("the job ended with %d", outcome.status);
    }
    return outcome;
}

size_t count_occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void assert_clean(struct outcome outcome)
{
    assert_contains(outcome.err, "1 process: no findings\n");
}

void assert_fed(struct outcome outcome, int ranks, const char *library)
{
    char line[100];
    snprintf(line, sizeof line, ": %s: fed by reltap, ", library);
    assert_contains(outcome.err, line);
    for (int rank = 0; rank < ranks; rank++) {
        snprintf(line, sizeof line, "reltap: rank %d: %s: fed by reltap, ", rank, library);
        assert_contains(outcome.err, line);
    }
    assert_int_equal(count_occurrences(outcome.err, "NOT FED"), 0);
    assert_int_equal(count_occurrences(outcome.err, "STOPPED"), 0);
    assert_int_equal(count_occurrences(outcome.err, "not feeding"), 0);
}

void assert_told(struct outcome outcome, int ranks, const char *library)
{
    for (int rank = 0; rank < ranks; rank++) {
        char line[100];
        snprintf(line, sizeof line, "reltap: rank %d: %s: told by reltap (", rank, library);
        assert_contains(outcome.err, line);
    }
    assert_int_equal(count_occurrences(outcome.err, ": fed by reltap"), 0);
    assert_int_equal(count_occurrences(outcome.err, "not feeding"), 0);
}
