/* Real transfers over soft-RoCE, with every MPI library at hand, in one boot of the VM. */
#include "stacks.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Small queues, since pinning their buffers is slow in an emulator. A shared receive queue, since
 * without one libfabric sends credits, and crashes if it finds one unread as it closes. */
#define VERBS                                                                        \
    "FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=dummy0 FI_OFI_RXM_BUFFER_SIZE=2048 "   \
    "FI_OFI_RXM_SAR_LIMIT=8192 FI_OFI_RXM_MSG_RX_SIZE=16 FI_OFI_RXM_MSG_TX_SIZE=16 " \
    "FI_OFI_RXM_RX_SIZE=64 FI_OFI_RXM_TX_SIZE=64 FI_OFI_RXM_USE_SRX=1 "
#define UCX_RC "UCX_TLS=rc,self UCX_RNDV_THRESH=8192 UCX_RNDV_SCHEME=get_zcopy "
/* Without this, a rank of MPICH at times waits in MPI_Finalize for a peer that has already left. */
#define COMPLETE_EACH_SEND "UCX_RC_TX_CQ_MODERATION=0 "
#define OWN_CACHE "OMPI_MCA_pml=ob1 OMPI_MCA_rcache_grdma_print_stats=1 "
#define OWN_CACHE_OVER_UCT OWN_CACHE "OMPI_MCA_btl=self,uct OMPI_MCA_btl_uct_memory_domains=rxe0 "

static const struct job JOBS[] = {
    {"open_mpi_over_libfabric", SYSTEM_OPEN_MPI, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"open_mpi_5_with_its_own_cache", OPEN_MPI_5, OWN_CACHE_OVER_UCT, "Open MPI"},
    {"open_mpi_5_over_libfabric", OPEN_MPI_5, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"open_mpi_5_over_ucx", OPEN_MPI_5, UCX_RC OPEN_MPI_OVER_UCX, "UCX"},
    {"mpich_over_libfabric", MPICH, VERBS MPICH_OVER("ofi"), "libfabric"},
    {"mpich_over_ucx", MPICH, UCX_RC COMPLETE_EACH_SEND MPICH_OVER("ucx"), "UCX"},
    {"the_component_in_open_mpi", SYSTEM_OPEN_MPI, VERBS OPEN_MPI_OVER_FABRIC, "libfabric"},
    {"the_component_in_open_mpi_5", OPEN_MPI_5, OWN_CACHE_OVER_UCT, "Open MPI"},
};

/* Its verbs provider is a library of its own, with a cache and hooks that no import reaches. */
static const struct job INTEL = {"intel_mpi", INTEL_MPI,
                                 VERBS "FI_PROVIDER=verbs I_MPI_FABRICS=ofi I_MPI_PIN=0 "
                                       "I_MPI_ROOT=" CONDA "/intel-mpi FI_PROVIDER_PATH=" CONDA
                                       "/intel-mpi/lib LD_LIBRARY_PATH=" CONDA "/intel-mpi/lib ",
                                 "libfabric"};

enum { JOBS_WITHOUT_COMPONENT = 6 };

static struct outcome send_right_bytes(const struct job *job, const char *prefix)
{
    struct outcome outcome = run_job(job, 2, prefix, "send " AUDIT_THE_RANK);
    assert_string_equal(outcome.out, "free: right, unheard: stale\n"
                                     "munmap: right, unheard: stale\n"
                                     "madvise: right, unheard: stale\n"
                                     "syscall: right, unheard: stale\n"
                                     "inline: right, unheard: stale\n");
    return outcome;
}

/* With the component, a UCX that Open MPI links has put its hooks in before reltap is loaded. */
static void sends_the_right_bytes_from_a_cache_that_hits(void **state)
{
    const struct job *job = *state;
    bool by_component = strstr(job->name, "component");
    struct outcome outcome =
        send_right_bytes(job, by_component ? with_component(job->stack) : UNDER_MPI);
    assert_fed(outcome, 2, job->fed);
    if (!by_component)
        assert_clean(outcome);
    char audited[64];
    snprintf(audited, sizeof audited, "\n %s fed reltap ", job->fed);
    assert_contains(outcome.err, audited);
}

/* Of the five ways, each library's own hooks miss the last two. */
static void sends_the_right_bytes_when_told(void **state)
{
    const struct job *job = *state;
    struct outcome outcome = send_right_bytes(job, job == &INTEL ? UNDER_MPI : KEEPING_HOOKS);
    assert_told(outcome, 2, job->fed);
    assert_in_range(count_occurrences(outcome.err, " of registered memory: 2 by mpi_rank_"), 2, 4);
    assert_contains(outcome.err, ", told by reltap");
}

/* Debian's Open MPI can use its own cache on soft-RoCE only through libfabric's rxd provider, which
 * copies, so that no byte can be stale. The cache's counts of hits and misses tell instead. Of the
 * 30 transfers, one must miss for each of the five new buffers and each of the five releases. Open
 * MPI's patcher does not hear the last two ways, and so has two stale hits more. */
static void debians_own_cache_misses_only_where_it_must(void **state)
{
    static const struct job job = {.stack = SYSTEM_OPEN_MPI,
                                   .variables =
                                       OWN_CACHE "FI_PROVIDER=verbs,ofi_rxd FI_VERBS_IFACE=dummy0 "
                                                 "OMPI_MCA_btl=self,ofi OMPI_MCA_btl_ofi_mode=2 "};
    struct outcome outcome = run_job(&job, 2, UNDER_MPI, "send " AUDIT_THE_RANK);
    assert_int_equal(count_occurrences(outcome.out, ": right,"), 5);
    assert_int_equal(count_occurrences(outcome.err, "): 20/10/"), 2);
    assert_fed(outcome, 2, "Open MPI");
    assert_clean(outcome);
    assert_int_equal(count_occurrences(run_job(&job, 2, KEEPING_HOOKS, "send").err, "): 20/10/"),
                     2);
    assert_int_equal(count_occurrences(run_job(&job, 2, "", "send").err, "): 22/8/"), 2);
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
    enum { COUNT = sizeof JOBS / sizeof *JOBS };
    static char names[JOBS_WITHOUT_COMPONENT][64];
    struct CMUnitTest tests[2 + COUNT + JOBS_WITHOUT_COMPONENT] = {
        cmocka_unit_test(debians_own_cache_misses_only_where_it_must),
        job_test(sends_the_right_bytes_when_told, &INTEL)};
    for (size_t i = 0; i < COUNT; i++)
        tests[2 + i] = job_test(sends_the_right_bytes_from_a_cache_that_hits, &JOBS[i]);
    for (size_t i = 0; i < JOBS_WITHOUT_COMPONENT; i++) {
        snprintf(names[i], sizeof names[i], "%s_keeping_hooks", JOBS[i].name);
        tests[2 + COUNT + i] = job_test(sends_the_right_bytes_when_told, &JOBS[i]);
        tests[2 + COUNT + i].name = names[i];
    }
    cmocka_set_test_filter(pattern);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
