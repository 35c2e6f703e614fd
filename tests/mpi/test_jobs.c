/* MPI jobs over shared memory and loopback. Nothing is pinned there, so these check who is fed and
 * who has patched, and test_verbs.c checks the bytes. */
#include "stacks.h"

#include <stdio.h>
#include <string.h>

#define TCP \
    "FI_PROVIDER=tcp,ofi_rxm FI_TCP_IFACE=lo OMPI_MCA_mtl_ofi_provider_include='tcp;ofi_rxm' "
/* UCX's modules for GPUs rewrite slots of their own, which the audit would rightly find. */
#define UCX_SHARED_MEMORY "UCX_TLS=sm,self UCX_MODULES=^rocm,cuda "

static const struct job OVER_UCX[] = {
    {"open_mpi_over_ucx", SYSTEM_OPEN_MPI, UCX_SHARED_MEMORY OPEN_MPI_OVER_UCX, "Open MPI"},
    {"open_mpi_5_over_ucx", OPEN_MPI_5, UCX_SHARED_MEMORY OPEN_MPI_OVER_UCX, "UCX"},
    {"mpich_over_ucx", MPICH, UCX_SHARED_MEMORY MPICH_OVER("ucx"), "UCX"},
};
static const struct job OVER_FABRIC[] = {
    {"open_mpi_over_libfabric", SYSTEM_OPEN_MPI, TCP OPEN_MPI_OVER_FABRIC, NULL},
    {"open_mpi_5_over_libfabric", OPEN_MPI_5, TCP OPEN_MPI_OVER_FABRIC, NULL},
    {"mpich_over_libfabric", MPICH, TCP MPICH_OVER("ofi"), NULL},
};
static const struct job WITH_SESSIONS[] = {
    {"sessions_in_open_mpi_5", OPEN_MPI_5, "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm", NULL},
    {"sessions_in_open_mpi_5_over_ucx", OPEN_MPI_5, UCX_SHARED_MEMORY OPEN_MPI_OVER_UCX, "UCX"},
    {"sessions_in_open_mpi_5_over_libfabric", OPEN_MPI_5, TCP OPEN_MPI_OVER_FABRIC, "Open MPI"},
    {"sessions_in_mpich_over_ucx", MPICH, UCX_SHARED_MEMORY MPICH_OVER("ucx"), "UCX"},
    {"sessions_in_mpich_over_libfabric", MPICH, TCP MPICH_OVER("ofi"), NULL},
};

static void is_fed_and_has_no_other_interposer(void **state)
{
    const struct job *job = *state;
    struct outcome outcome = run_job(job, 2, UNDER_MPI, AUDIT_THE_RANK);
    assert_fed(outcome, 2, job->fed);
    assert_clean(outcome);
}

/* The tcp provider has no cache. */
static void has_our_monitor_and_no_other_interposer(void **state)
{
    struct outcome outcome = run_job(*state, 2, UNDER_MPI, AUDIT_THE_RANK);
    assert_int_equal(count_occurrences(outcome.err, ": libfabric: UNUSED (imported;"), 2);
    assert_clean(outcome);
}

/* Under its launcher, with or without reltap, Open MPI 5 at times hangs or fails when it opens a
 * second session. */
static void repeats_sessions(void **state)
{
    const struct job *job = *state;
    int ranks = job->stack == OPEN_MPI_5 ? NO_LAUNCHER : 2;
    struct outcome outcome = run_job(job, ranks, UNDER_MPI, "sessions");
    assert_string_equal(outcome.out, "0\n1\n2\n");
    if (job->fed)
        assert_fed(outcome, ranks, job->fed);
}

static void without_reltap_the_audit_finds_the_stacks_patches(void **state)
{
    struct outcome outcome = run_job(&OVER_UCX[0], 2, "", AUDIT_THE_RANK);
    assert_contains(outcome.err, "1 process: ");
    assert_null(strstr(outcome.err, "no findings"));
}

static void variables_do_the_same_as_the_option(void **state)
{
    const char *variables = "env LD_PRELOAD=" BUILD_DIR "/lib/libreltap-preload.so "
                            "RELTAP_PLUGINS=mpi:report";
    struct outcome outcome = run_job(&OVER_UCX[0], 2, variables, AUDIT_THE_RANK);
    assert_fed(outcome, 2, "Open MPI");
    assert_clean(outcome);
}

static void the_reason_for_falling_back_is_given_once(void **state)
{
    const struct job *job = *state;
    struct outcome outcome = run_job(job, 3, "env RELTAP_SOURCES=reloc " UNDER_MPI, "");
    char line[100];
    snprintf(line, sizeof line, "not feeding %s: coverage is short", job->fed);
    assert_int_equal(count_occurrences(outcome.err, line), 1);
    assert_int_equal(count_occurrences(outcome.err, "not feeding libfabric"), 0);
    snprintf(line, sizeof line, "%s: told by reltap (coverage is short", job->fed);
    assert_int_equal(count_occurrences(outcome.err, line), 3);
}

static void keeps_its_hooks_and_is_told(void **state)
{
    const struct job *job = *state;
    struct outcome outcome = run_job(job, 2, KEEPING_HOOKS, AUDIT_THE_RANK);
    assert_told(outcome, 2, job->fed);
    assert_contains(outcome.err, ", told by reltap");
}

static void spawning_draws_a_warning(void **state)
{
    static const struct job job = {
        .variables = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo"};
    struct outcome outcome = run_job(&job, 1, UNDER_MPI, "spawn");
    assert_int_equal(count_occurrences(outcome.err, "MPI_Comm_spawn starts run without reltap"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(is_fed_and_has_no_other_interposer, &OVER_UCX[0]),
        job_test(is_fed_and_has_no_other_interposer, &OVER_UCX[1]),
        job_test(is_fed_and_has_no_other_interposer, &OVER_UCX[2]),
        job_test(has_our_monitor_and_no_other_interposer, &OVER_FABRIC[0]),
        job_test(has_our_monitor_and_no_other_interposer, &OVER_FABRIC[1]),
        job_test(has_our_monitor_and_no_other_interposer, &OVER_FABRIC[2]),
        job_test(repeats_sessions, &WITH_SESSIONS[0]),
        job_test(repeats_sessions, &WITH_SESSIONS[1]),
        job_test(repeats_sessions, &WITH_SESSIONS[2]),
        job_test(repeats_sessions, &WITH_SESSIONS[3]),
        job_test(repeats_sessions, &WITH_SESSIONS[4]),
        cmocka_unit_test_prestate(keeps_its_hooks_and_is_told, (void *)&OVER_UCX[0]),
        cmocka_unit_test_prestate(keeps_its_hooks_and_is_told, (void *)&OVER_UCX[2]),
        cmocka_unit_test(spawning_draws_a_warning),
        cmocka_unit_test(without_reltap_the_audit_finds_the_stacks_patches),
        cmocka_unit_test(variables_do_the_same_as_the_option),
        cmocka_unit_test_prestate(the_reason_for_falling_back_is_given_once, (void *)&OVER_UCX[0]),
        cmocka_unit_test_prestate(the_reason_for_falling_back_is_given_once, (void *)&OVER_UCX[2]),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
