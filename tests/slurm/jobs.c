/* Jobs on the two nodes of tests/slurm/cluster. The manual's commands are run from its own text. */
#include "audit/harness.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REPORT "patch-audit report "
/* On a busy machine UCX 1.13 complains of peers that have finished, with or without reltap. */
#define OUTPUT "grep -vE 'UCX +ERROR|Endpoint timeout|Connection reset' out"
/* Repeats a command until it succeeds. */
#define AWAIT(command) "timeout 40 sh -c 'until " command "; do sleep 0.1; done'"
#define AWAIT_FOUR_RANKS AWAIT("[ $(grep -c waiting out) = 4 ]")
#define AWAIT_NO_JOBS AWAIT("[ -z \"$(squeue -h)\" ]")

/* The one block of docs/jobs.md that has these words, as a command. */
#define MANUAL(words)                                                                 \
    "awk -v RS='```' '/^sh\\n/ && index($0, \"" words "\") { print substr($0, 4) }' " \
    "jobs.md >block && test -s block && sh -e block"

/* The mounts are private to the cluster. They may hide the sources, so those are copied first. */
static int install(void **state)
{
    enter_scratch(state);
    must("mkdir opt srv && " CMAKE " --install " BUILD_DIR " --prefix opt/reltap && "
         "cp " PROGRAM("slurm_solver") " solver && cp " SOURCE_DIR "/docs/jobs.md " SOURCE_DIR
                                       "/tests/slurm/hpccinf.txt . && chmod -R a+rX . && mount "
                                       "--bind opt /opt && "
                                       "mount --bind srv /srv");
    setenv("PATH", "/opt/reltap/bin:/usr/bin:/bin", 1);
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 1);
    setenv("OMPI_MCA_pml", "ucx", 1);
    setenv("OMPI_MCA_pml_ucx_tls", "any", 1);
    setenv("OMPI_MCA_pml_ucx_devices", "any", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
    setenv("UCX_TLS", "tcp,self", 1);
    return 0;
}

static int clean_up(void **state)
{
    must("scancel --partition all && " AWAIT_NO_JOBS " && rm -rf records out /srv/reltap && "
         "echo '#!/bin/sh' >/etc/slurm/task-prolog");
    return 0;
}

static void assert_summary(const json_t *report, int jobs, int ranks)
{
    assert_int_equal(json_integer_value(at(report, "summary.jobs")), jobs);
    assert_int_equal(json_integer_value(at(report, "summary.ranks")), ranks);
    assert_int_equal(json_integer_value(at(report, "summary.other_processes")), 0);
    assert_int_equal(json_integer_value(at(report, "missing.count")), 0);
}

static void srun_gives_one_answer(void **state)
{
    const char *answer = must(MANUAL("--report=records") " 2>&1");
    assert_contains(answer, "1 job, 12 ranks: no findings\n");
    assert_contains(answer, "UCX: fed by reltap in 12 ranks");
    assert_null(strstr(answer, "reltap: "));
    assert_string_equal(must("ls -A records | wc -l"), "12\n");
    must("grep -q '\"host\":\"n1' records/* && grep -q '\"host\":\"n2' records/*");
}

static void the_prolog_serves_steps_and_containers_and_nothing_else(void **state)
{
    must(MANUAL("task-prolog"));
    must("sbatch -N 2 -o out --wrap 'printenv LD_PRELOAD; srun hostname >/dev/null && "
         "srun ./solver && srun sh -c \"./solver; true\" && echo done' && " AWAIT_NO_JOBS);
    assert_string_equal(must(OUTPUT), "done\n");
    assert_summary(audit(0, REPORT "--fail-on none /srv/reltap"), 1, 4);

    /* The image borrows the system's files, so it must not lie in the scratch folder, which is
     * emptied at the end. */
    must("mkdir /run/image && ln -s /run/image . && cp solver image && cd image && "
         "mkdir -p usr etc dev proc sys run opt/reltap srv/reltap && ln -s usr/lib usr/lib64 . && "
         "mount --bind -o ro /usr usr && mount --bind -o ro /etc etc");
    must(MANUAL("bwrap"));

    const char *answer = run_shell(MANUAL("report /srv")).out;
    assert_contains(answer, "2 jobs, 6 ranks");
    json_t *report = audit(0, REPORT "--fail-on none /srv/reltap");
    assert_matches(at(report, "caches"), "cache=UCX;state=told;count=6", 1);
    assert_matches(at(report, "missed_by"), "cache=UCX;object=/solver;missed=2", 1);
}

static void mpirun_in_a_batch_script_is_served_by_the_wider_prolog(void **state)
{
    must(MANUAL("task-prolog") " && sed -i /exit/d /etc/slurm/task-prolog");
    must("sbatch -N 2 -n 4 -o out --wrap 'hostname && mpirun --allow-run-as-root --bind-to none "
         "./solver && echo done' && " AWAIT_NO_JOBS);
    assert_string_equal(must(OUTPUT), "n1\ndone\n");
    assert_summary(audit(0, REPORT "--fail-on none /srv/reltap"), 1, 4);
}

/* Returns the pid of srun, once all four ranks wait. The job's number is left in "job". */
static long start_waiting(const char *option)
{
    const char *pid = must(": >out; srun -N 2 -n 4 patch-audit run --mpi %s --report=records -- "
                           "./solver wait >out 2>&1 </dev/null & echo $! && " AWAIT_FOUR_RANKS
                           " && squeue -h -o %%i >job",
                           option);
    return strtol(pid, NULL, 10);
}

static void a_running_job_is_checked_and_a_cancelled_one_reports(void **state)
{
    long srun = start_waiting("");
    assert_true(srun > 0);
    assert_contains(must("export job=$(cat job) && " MANUAL("--job")), "4 processes: no findings");
    assert_matches(at(audit(2, "patch-audit pid --tree %ld", srun), "errors"),
                   "cause=no rank was found under srun*", 1);
    must("scancel $(cat job) && " AWAIT_NO_JOBS);
    json_t *report = audit(0, REPORT "records");
    assert_summary(report, 1, 4);
    assert_matches(at(report, "caches"), "cache=UCX;state=fed;count=4", 1);
}

static void a_cancelled_batch_job_finishes_its_records(void **state)
{
    must(
        ": >out; sbatch -N 2 -n 4 -o out --parsable --wrap "
        "'srun patch-audit run --mpi --report=records -- ./solver wait' >job && " AWAIT_FOUR_RANKS);
    must("scancel $(cat job) && " AWAIT_NO_JOBS);
    assert_summary(audit(0, REPORT "--fail-on any,unfinished-rank records"), 1, 4);
}

static void ranks_that_get_no_warning_leave_what_they_wrote(void **state)
{
    start_waiting("--keep-hooks");
    must("scancel --signal KILL $(cat job).0 && " AWAIT_NO_JOBS);
    json_t *report = audit(0, REPORT "records");
    assert_matches(at(report, "unfinished.where"), "ranks=0-3", 1);
    assert_matches(at(report, "missed"), "cache=UCX;missed=[1-9]*", 1);
    assert_int_not_equal(
        run_shell("srun -N 2 -n 4 patch-audit run --mpi --report=records -- ./solver abort").status,
        0);
    report = audit(0, REPORT "records");
    assert_summary(report, 2, 8);
    assert_matches(at(report, "caches"), "cache=UCX;state=fed;count=4", 1);
}

/* Its other results depend on the time of day. */
static char *hpcc_results(const char *prefix)
{
    return strdup(must("rm -f hpccoutf.txt && srun -N 2 %s hpcc >&2 && "
                       "grep -E '^(Success|HPL_.norm.|PTRANS_residual|.*_Errors)=' hpccoutf.txt",
                       prefix));
}

static void hpcc_gives_the_same_results(void **state)
{
    char *without = hpcc_results(""),
         *with = hpcc_results("patch-audit run --mpi --report=records --");
    assert_contains(without, "Success=1\nHPL_RnormI=");
    assert_string_equal(with, without);
    assert_matches(at(audit(0, REPORT "records"), "caches"), "cache=UCX;state=fed;count=2", 1);
    free(without);
    free(with);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "inside") != 0) {
        if (run_shell("unshare --net --mount --pid --fork --mount-proc true").status != 0) {
            say_skipped("a Slurm cluster needs root");
            return 77;
        }
        execl(SOURCE_DIR "/tests/slurm/cluster", "cluster", argv[0], "inside", argv[1], NULL);
        return 1;
    }
#define TEST(name) cmocka_unit_test_teardown(name, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(srun_gives_one_answer),
        TEST(the_prolog_serves_steps_and_containers_and_nothing_else),
        TEST(mpirun_in_a_batch_script_is_served_by_the_wider_prolog),
        TEST(a_running_job_is_checked_and_a_cancelled_one_reports),
        TEST(a_cancelled_batch_job_finishes_its_records),
        TEST(ranks_that_get_no_warning_leave_what_they_wrote),
        TEST(hpcc_gives_the_same_results),
    };
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return cmocka_run_group_tests(tests, install, NULL);
}
