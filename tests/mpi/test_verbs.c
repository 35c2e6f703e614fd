/* Real transfers over soft-RoCE, with every MPI library at hand, in one boot of the VM. */
#include "stacks.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Small queues, since pinning their buffers is slow in an emulator. */
#define VERBS                                                                        \
    "FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=dummy0 FI_OFI_RXM_BUFFER_SIZE=2048 "   \
    "FI_OFI_RXM_SAR_LIMIT=8192 FI_OFI_RXM_MSG_RX_SIZE=16 FI_OFI_RXM_MSG_TX_SIZE=16 " \
    "FI_OFI_RXM_RX_SIZE=64 FI_OFI_RXM_TX_SIZE=64 "
#define UCX_RC "UCX_TLS=rc,self UCX_RNDV_THRESH=8192 UCX_RNDV_SCHEME=get_zcopy "
/* With libfabric's cache off, only Open MPI's can be stale. */
#define OWN_CACHE                                                           \
    VERBS "FI_MR_CACHE_MAX_COUNT=0 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,ofi " \
          "OMPI_MCA_btl_ofi_mode=2 "

static const struct job JOBS[] = {
    {"open_mpi_over_libfabric", SYSTEM_OPEN_MPI, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"open_mpi_with_its_own_cache", SYSTEM_OPEN_MPI, OWN_CACHE, "Open MPI"},
    {"open_mpi_5_over_libfabric", OPEN_MPI_5, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"open_mpi_5_over_ucx", OPEN_MPI_5, UCX_RC OPEN_MPI_OVER_UCX, "UCX"},
    {"mpich_over_libfabric", MPICH, VERBS MPICH_OVER("ofi"), "libfabric"},
    {"mpich_over_ucx", MPICH, UCX_RC MPICH_OVER("ucx"), "UCX"},
    {"the_component_in_open_mpi", SYSTEM_OPEN_MPI, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"the_component_in_open_mpi_5", OPEN_MPI_5, OWN_CACHE, "Open MPI"},
};

static void sends_the_right_bytes_from_a_cache_that_hits(void **state)
{
    const struct job *job = *state;
    const char *prefix = strstr(job->name, "component") ? with_component(job->stack) : UNDER_MPI;
    struct outcome outcome = run_job(job, 2, prefix, "send " AUDIT_THE_RANK);
    assert_string_equal(outcome.out, "free: right, unheard: stale\n"
                                     "munmap: right, unheard: stale\n"
                                     "madvise: right, unheard: stale\n"
                                     "syscall: right, unheard: stale\n");
    assert_fed(outcome, job->fed);
    assert_clean(outcome);
    char audited[64];
    snprintf(audited, sizeof audited, "\n %s fed reltap ", job->fed);
    assert_contains(outcome.err, audited);
}

/* A first argument is a pattern for the names of the jobs to run. */
int main(int argc, char **argv)
{
    const char *pattern = argc > 1 ? argv[1] : "*";
    if (argc < 3) {
        /* On a busy host a second emulated CPU makes this several times slower. */
        execl(SOURCE_DIR "/scripts/vm", "vm", "--cpus", "1", "--memory", "2048", "--timeout",
              "1400", PROGRAM("test_mpi_verbs"), pattern, "--inside", NULL);
        return 1;
    }
    struct CMUnitTest tests[sizeof JOBS / sizeof *JOBS];
    for (size_t i = 0; i < sizeof JOBS / sizeof *JOBS; i++)
        tests[i] = job_test(sends_the_right_bytes_from_a_cache_that_hits, &JOBS[i]);
    cmocka_set_test_filter(pattern);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
