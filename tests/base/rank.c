/* What each launcher's variables say of a process. */
#include "base/rank.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `expected` is "RANK/SIZE LOCAL-RANK JOB:STEP". */
static void assert_place(const char *variables, const char *expected)
{
    char *copy = strdup(variables), *rest = copy, place[512];
    clearenv();
    for (char *word; (word = strsep(&rest, " ")) && *word;)
        putenv(word);
    struct rank_info info = rank_of_self();
    clearenv();
    free(copy);
    snprintf(place, sizeof place, "%ld/%ld %ld %s:%s", info.rank, info.size, info.local_rank,
             info.job, info.step);
    assert_string_equal(place, expected);
}

static void each_launcher_is_read(void **state)
{
    assert_place("", "-1/-1 -1 :");
    assert_place("OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_SIZE=8 "
                 "PMIX_RANK=5 PMIX_NAMESPACE=77",
                 "5/8 1 :77");
    assert_place("PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 PBS_JOBID=9.head", "5/8 1 9.head:");
    assert_place("MV2_COMM_WORLD_RANK=5 MV2_COMM_WORLD_SIZE=8 MPIRUN_ID=4", "5/8 -1 :4");
    assert_place("PALS_RANKID=5 PALS_LOCAL_RANKID=1 PALS_APID=a-b PBS_JOBID=9", "5/-1 1 9:a-b");
    assert_place("ALPS_APP_PE=5 ALPS_APP_ID=4", "5/-1 -1 :4");
    assert_place("PMIX_RANK=5 JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=8 LSB_JOBID=9 "
                 "JSM_NAMESPACE_LOCAL_RANK=1 PMIX_NAMESPACE=2",
                 "5/8 1 9:2");
    assert_place("FLUX_TASK_RANK=5 FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=8 FLUX_JOB_ID=ƒa",
                 "5/8 1 ƒa:ƒa");
    assert_place("FLUX_TASK_RANK=0 FLUX_JOB_ID=ƒa FLUX_ENCLOSING_ID=ƒb", "0/-1 -1 ƒb:ƒa");
    assert_place("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.9.2 SLURM_PROCID=0 SLURM_LOCALID=0 "
                 "SLURM_STEP_NUM_TASKS=8 SLURM_JOB_ID=9 SLURM_STEP_ID=2",
                 "0/8 0 9:2");
}

static void a_batch_script_and_an_interactive_shell_have_no_rank(void **state)
{
    assert_place("SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_JOB_ID=9", "-1/-1 -1 9:");
    assert_place("SLURM_PROCID=0 SLURM_JOB_ID=9 SLURM_STEP_ID=4294967290", "-1/-1 -1 9:");
}

static void the_inner_launcher_gives_the_rank(void **state)
{
#define DAEMON \
    "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0 SLURM_STEP_ID=0 SLURM_JOB_ID=9"
    assert_place(DAEMON " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=8 PMIX_NAMESPACE=77 "
                        "OMPI_COMM_WORLD_LOCAL_RANK=1",
                 "1/8 1 9:77");
    assert_place(DAEMON " PMIX_RANK=5", "5/-1 -1 9:0");
    assert_place(DAEMON " FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 FLUX_JOB_ID=ƒa", "5/8 -1 9:ƒa");
#define HYDRA " PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1"
#define BY_PMIX " PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.9.0"
    assert_place(DAEMON BY_PMIX HYDRA, "5/8 1 9:0");
    assert_place(DAEMON " PMI_JOBID=9.0" HYDRA, "5/8 1 9:0");
    assert_place(DAEMON BY_PMIX " FLUX_TASK_RANK=5 FLUX_JOB_ID=ƒa", "5/-1 -1 9:ƒa");
    /* An srun inside a shell that another srun started. */
    assert_place(DAEMON BY_PMIX, "1/2 0 9:0");
    assert_place(DAEMON " PMI_JOBID=8.0 PMI_RANK=0 PMI_SIZE=1", "1/2 0 9:0");
}

static void a_value_that_is_no_rank_or_no_file_name_does_no_harm(void **state)
{
    assert_place("PMIX_RANK= PMI_RANK=-1 PALS_RANKID=99999999999999999999 SLURM_JOB_ID=../a",
                 "-1/-1 -1 .._a:");
}

static void launchers_are_known_by_name(void **state)
{
    static const char *const NAMES[] = {"/bin/srun", "mpiexec.hydra", "flux",  "oshrun", "lrun",
                                        "ibrun",     "mpirun_rsh",    "jsrun", "aprun"};
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
        assert_true(is_launcher(NAMES[i]));
    assert_false(is_launcher("run") || is_launcher("") || is_launcher("/srun/solver"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher_is_read),
        cmocka_unit_test(a_batch_script_and_an_interactive_shell_have_no_rank),
        cmocka_unit_test(the_inner_launcher_gives_the_rank),
        cmocka_unit_test(a_value_that_is_no_rank_or_no_file_name_does_no_harm),
        cmocka_unit_test(launchers_are_known_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
