/* Which processes `pid --job` and `pid --tree` take for ranks. */
#include "audit/harness.h"

#define IDLE "sh -c 'echo ready; read line'"
#define TASK "SLURM_JOB_ID=90017 SLURM_STEP_ID=2 SLURM_PROCID=0 "

static void a_job_is_found_by_each_of_its_names(void **state)
{
    static const char *const NAMES[] = {"90017",     "90017.2", "90015_3",
                                        "90015_3.2", "90015",   "90017,90017"};
    pid_t pid = start("exec env " TASK "SLURM_ARRAY_JOB_ID=90015 SLURM_ARRAY_TASK_ID=3 " IDLE);
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        json_t *report = audit(0, TASK AUDIT " pid --job %s", NAMES[i]);
        assert_int_equal(json_integer_value(at(report, "summary.processes")), 1);
        assert_int_equal(json_integer_value(at(report, "processes.0.pids.0")), pid);
    }
    json_t *report = audit(2, AUDIT " pid --job 9001,900170,90017.1");
    assert_matches(at(report, "errors"), "cause=no rank of it*", 3);
    assert_contains(run_shell(AUDIT " pid --job ''").err, "--job needs a value");
}

static void a_batch_script_is_no_rank(void **state)
{
    start("exec env SLURM_JOB_ID=90017 SLURM_PROCID=0 " IDLE);
    audit(2, AUDIT " pid --job 90017");
}

/* The launchers are the shell under other names. */
static void a_launcher_with_no_rank_below_it_is_an_error(void **state)
{
    must("ln -s /bin/sh srun && ln -s /bin/sh mpirun");
    pid_t pid = start("exec env SLURM_JOB_ID=17 ./srun -c \"" IDLE "; :\"");
    assert_matches(at(audit(2, AUDIT " pid --tree %d", pid), "errors"),
                   "cause=no rank was found under srun*--job 17'", 1);
    audit(0, AUDIT " pid %d", pid);
    audit(2, AUDIT " pid --tree %d", start("sh -c \"./srun -c 'echo ready; read line'; :\""));
    pid = start("exec ./mpirun -c \"./srun -c 'echo; read line <&3' | "
                "PMI_RANK=0 sh -c 'read line; echo ready; read line'\" 3<&0");
    audit(0, AUDIT " pid --tree %d", pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_job_is_found_by_each_of_its_names, stop),
        cmocka_unit_test_teardown(a_batch_script_is_no_rank, stop),
        cmocka_unit_test_teardown(a_launcher_with_no_rank_below_it_is_an_error, stop),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
