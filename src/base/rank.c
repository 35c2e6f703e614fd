#include "base/rank.h"

#include "base/sys.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Launchers start one another's daemons, and ranks inherit the outer launcher's variables. So the
 * rows go from the innermost to the outermost. */
static const struct launcher {
    const char *commands; /* each with a space on both sides */
    const char *rank, *local_rank, *size, *step, *job;
} LAUNCHERS[] = {
    /* Open MPI */
    {" mpirun mpiexec orterun prterun oshrun shmemrun orted prted prte ", "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
    /* PMIx and PMI, which several launchers speak. Hydra, of MPICH and Intel MPI, adds a name. */
    {" prun ", "PMIX_RANK"},
    {" ibrun hydra_pmi_proxy ", "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},
    /* MVAPICH */
    {" mpirun_rsh ", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE",
     "MPIRUN_ID"},
    /* Cray's PALS and ALPS, under PBS */
    {" aprun ", "PALS_RANKID", "PALS_LOCAL_RANKID", NULL, "PALS_APID", "PBS_JOBID"},
    {"", "ALPS_APP_PE", NULL, NULL, "ALPS_APP_ID"},
    /* LSF */
    {" jsrun lrun ", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_SIZE",
     "PMIX_NAMESPACE", "LSB_JOBID"},
    /* Flux. What `flux run` starts is a job of its own, unless it is inside another. */
    {" flux flux-job ", "FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", "FLUX_JOB_ID",
     "FLUX_JOB_ID"},
    {"", .job = "FLUX_ENCLOSING_ID"},
    /* Slurm, which must be last */
    {" srun ", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID",
     "SLURM_JOB_ID"},
};

/* Strings of NAME=value, each ended by a NUL. With no bytes it stands for our own environment. */
struct environment {
    char *bytes;
    size_t size;
};

/* NULL for one that is unset or empty. */
static const char *variable(struct environment environment, const char *name)
{
    if (!name)
        return NULL;
    const char *value = environment.bytes ? NULL : getenv(name);
    size_t length = strlen(name);
    for (size_t at = 0; at < environment.size && !value; at += strlen(environment.bytes + at) + 1)
        if (!strncmp(environment.bytes + at, name, length) && environment.bytes[at + length] == '=')
            value = environment.bytes + at + length + 1;
    return value && *value ? value : NULL;
}

static long number(struct environment environment, const char *name)
{
    const char *digit = variable(environment, name);
    long value = digit && *digit >= '0' && *digit <= '9' ? 0 : -1;
    for (; value >= 0 && *digit >= '0' && *digit <= '9'; digit++)
        if ((value = 10 * value + (*digit - '0')) > INT_MAX)
            return -1;
    return value;
}

/* srun speaks PMIx and PMI too, and what it says there outlives its step. It would hide the rank
 * that Hydra or an inner srun has given, and else it only repeats SLURM_PROCID. */
static bool was_set_by_srun(struct environment environment, const char *name)
{
    const char *space = variable(environment, "PMIX_NAMESPACE");
    if (!name || !variable(environment, "SLURM_PROCID"))
        return false;
    if (!strcmp(name, "PMIX_RANK"))
        return space && !strncmp(space, "slurm.pmix.", strlen("slurm.pmix."));
    return !strcmp(name, "PMI_RANK") && variable(environment, "PMI_JOBID") &&
           !variable(environment, "MPI_LOCALRANKID");
}

/* Slurm calls a batch script task 0 as well, but gives it no step. The steps of salloc's shell and
 * of ssh sessions have numbers above INT_MAX. */
static long rank_given(struct environment environment, const struct launcher *launcher)
{
    long rank = number(environment, launcher->rank);
    bool is_slurm = launcher == &LAUNCHERS[COUNT(LAUNCHERS) - 1];
    bool is_script = is_slurm && rank == 0 && number(environment, launcher->step) < 0;
    return is_script || was_set_by_srun(environment, launcher->rank) ? -1 : rank;
}

/* The names go into those of files, so they have no slash. */
static void copy_name(char *to, size_t capacity, const char *name)
{
    if (!name)
        return;
    *(char *)mempcpy(to, name, strnlen(name, capacity - 1)) = '\0';
    while ((to = strchr(to, '/')))
        *to = '_';
}

static struct rank_info read_info(struct environment environment)
{
    struct rank_info info = {.rank = -1, .local_rank = -1, .size = -1};
    for (const struct launcher *row = LAUNCHERS; row < LAUNCHERS + COUNT(LAUNCHERS); row++) {
        copy_name(info.job, sizeof info.job, variable(environment, row->job));
        long rank = rank_given(environment, row);
        if (rank < 0)
            continue;
        if (info.rank < 0)
            info.rank = rank;
        if (!*info.step)
            copy_name(info.step, sizeof info.step, variable(environment, row->step));
        /* An outer launcher that gives another rank has counted daemons. */
        if (info.local_rank < 0 && rank == info.rank)
            info.local_rank = number(environment, row->local_rank);
        if (info.size < 0 && rank == info.rank)
            info.size = number(environment, row->size);
    }
    return info;
}

struct rank_info rank_of_self(void)
{
    return read_info((struct environment){0});
}

long mpi_rank(void)
{
    return rank_of_self().rank;
}

bool rank_of_process(pid_t pid, struct rank_info *info)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    struct environment environment = {0};
    FILE *copy = open_memstream(&environment.bytes, &environment.size);
    char block[1024];
    for (size_t got = sizeof block; copy && got == sizeof block;)
        fwrite(block, 1, got = fread(block, 1, sizeof block, file), copy);
    bool whole = copy && fclose(copy) == 0 && environment.bytes && !ferror(file);
    fclose(file);
    if (whole)
        *info = read_info(environment);
    free(environment.bytes);
    return whole;
}

bool is_launcher(const char *command)
{
    /* Distributions add a suffix, as in mpirun.openmpi and mpiexec.hydra. */
    const char *name = basename(command);
    char word[32];
    snprintf(word, sizeof word, " %.*s ", (int)strcspn(name, "."), name);
    for (size_t i = 0; i < COUNT(LAUNCHERS); i++)
        if (strstr(LAUNCHERS[i].commands, word))
            return true;
    return false;
}
