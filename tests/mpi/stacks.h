/* The MPI libraries that are at hand, and jobs on them that stay on this machine. */
#ifndef TESTS_STACKS_H
#define TESTS_STACKS_H

#include "support/support.h"

enum stack { SYSTEM_OPEN_MPI, OPEN_MPI_5, MPICH, INTEL_MPI };

struct job {
    const char *name;
    enum stack stack;
    const char *variables; /* which choose the transport */
    const char *fed;       /* the library whose cache the job uses, as the report names it */
};

/* An entry for a table of tests, whose `*state` is the job. */
#define job_test(test, job) ((struct CMUnitTest){(job)->name, test, NULL, NULL, (void *)(job)})

#define UNDER_MPI PATCH_AUDIT " run --mpi --report --"
#define KEEPING_HOOKS PATCH_AUDIT " run --mpi --keep-hooks --report --"

/* For a rank to run: it writes the rank's audit to standard error, with single spaces. */
#define AUDIT_THE_RANK "'" PATCH_AUDIT " pid $RANK_PID | tr -s \" \" >&2'"

#define OPEN_MPI_OVER_FABRIC "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self "
#define OPEN_MPI_OVER_UCX                                                     \
    "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any " \
    "OMPI_MCA_btl=self "
#define MPICH_OVER(module) "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=" module " "

/* Variables that make a stack's Open MPI find the MCA component, and ask for its report. */
const char *with_component(enum stack stack);

/* For `ranks`: one process that is started by itself. */
enum { NO_LAUNCHER = 0 };

/* Runs tests/mpi/rank.c with `prefix` before it. Skips the test if the stack is not installed, and
 * fails it if the job fails. */
struct outcome run_job(const struct job *job, int ranks, const char *prefix, const char *arguments);

size_t count_occurrences(const char *text, const char *part);

/* The audit has no finding, and so no interposer but reltap. */
void assert_clean(struct outcome outcome);

/* Each of a job's processes reports that reltap fed that library. */
void assert_fed(struct outcome outcome, int ranks, const char *library);

/* Each reports that reltap told that library, and fed none. */
void assert_told(struct outcome outcome, int ranks, const char *library);

#endif
