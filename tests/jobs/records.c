/* Which processes report or leave a record, and when. tests/slurm has real ranks. */
#include "audit/harness.h"

#include <string.h>

#define SOLVER PROGRAM("jobs_solver") " "
#define RUN AUDIT " run --mpi --report=records -- "
#define TASK "SLURM_JOB_ID=17 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 "
#define PRELOADED "LD_PRELOAD=" BUILD_DIR "/lib/libreltap-preload.so "
#define EXPORTED PRELOADED "RELTAP_PLUGINS=mpi RELTAP_REPORT_DIR=records "

static int remove_records(void **state)
{
    must("rm -rf records");
    return 0;
}

/* All the records so far. They live until the next call. */
static const json_t *records(void)
{
    static json_t *all;
    json_decref(all);
    all = json_loads(must("echo [$(cat records/* | paste -sd,)]"), 0, NULL);
    assert_non_null(all);
    return all;
}

static void a_rank_leaves_one_record_and_prints_nothing(void **state)
{
    assert_string_equal(must(TASK RUN SOLVER "cd load fork 2>&1"), "");
    must("ls records/17.0.0.$(uname -n).*.json");
    assert_string_equal(must("ls -A records | wc -l"), "1\n");
    assert_matches(records(),
                   "schema_version=1;job=17;step=0;rank=0;size=1;program=jobs_solver;mpi=true;"
                   "end=exit;caches.0.cache=Open MPI;caches.0.state=unused;caches.0.missed=null",
                   1);
    assert_contains(must(AUDIT " report records"), "1 job, 1 rank: no findings");
}

static void names_never_collide(void **state)
{
    if (run_shell("unshare -rpf true").status != 0)
        skip_because("user namespaces are not available");
    must("for twin in 1 2 3; do " TASK "unshare -rpf " RUN "true & done; wait");
    assert_matches(records(), "job=17;rank=0;pid=1", 3);
}

static void only_ranks_report(void **state)
{
#define SCRIPT "sh -c 'ls / >/dev/null; " SOLVER "load \"" SOLVER "load\"; true' 2>&1"
    assert_string_equal(must(TASK EXPORTED "sh -c 'ls / >/dev/null' 2>&1; ! ls records"), "");
    assert_string_equal(must(TASK EXPORTED SCRIPT), "");
    assert_matches(records(), "record=*", 1);
    assert_string_equal(must(TASK PRELOADED "RELTAP_PLUGINS=mpi:report " SCRIPT "| grep -c UCX:"),
                        "1\n");
    must("RELTAP_SOURCES=none " EXPORTED "ls");
    assert_matches(records(), "record=*", 1);
    /* The ranks of a launcher that a rank starts are ranks too. */
    must("rm -r records; ln -sf /bin/sh mpirun; " EXPORTED SOLVER "load \"./mpirun -c '" SOLVER
         "load; true'\"");
    assert_matches(records(), "record=*", 2);
}

static void the_command_always_reports_and_is_counted_once(void **state)
{
    must(TASK RUN "env A=1 " SOLVER "load");
    assert_matches(records(), "record=*", 1);
    must("rm -r records; " TASK RUN "sh -c '" SOLVER "load; true'");
    assert_matches(records(), "program=sh;mpi=false", 1);
    assert_contains(must(AUDIT " report records"), "1 job, 1 rank: no findings");
    static const char *const SITES[] = {"mpi", "mpi:keep_hooks", "align,mpi,align", "mpi;align"};
    for (size_t i = 0; i < sizeof SITES / sizeof *SITES; i++)
        assert_contains(
            must("RELTAP_PLUGINS='%s' " AUDIT " run --mpi --report -- true 2>&1", SITES[i]),
            "UCX: UNUSED");
}

static void a_rank_that_is_ended_still_reports(void **state)
{
    assert_int_equal(run_shell(TASK RUN SOLVER "load 15").status, 128 + 15);
    assert_matches(records(), "end=signal", 1);
    assert_int_equal(run_shell(TASK EXPORTED SOLVER "load 9").status, 128 + 9);
    assert_matches(records(), "end=null;mpi=true", 1);
    struct outcome run = run_shell(AUDIT " run --mpi --report -- " SOLVER "15");
    assert_int_equal(run.status, 128 + 15);
    assert_contains(run.err, "UCX: UNUSED");
    run = run_shell(AUDIT " run --mpi --report -- " SOLVER "abort");
    assert_int_equal(run.status, 128 + 9);
    assert_contains(run.err, "UCX: UNUSED");
}

static void the_folder_is_found_and_made(void **state)
{
    must("mkdir -p 100%% && cd 100%% && " TASK EXPORTED SOLVER "cd load && ls records/*.json");
    must(TASK "HOME=$PWD " AUDIT " run --mpi --report=~/records/%%j/ -- true && ls records/17/*");
    must(AUDIT " run --mpi --report='records/5%%%%a%%2 %%' -- true && ls 'records/5%%a%%2 %%'/*");
    must("HOME=$PWD " EXPORTED "RELTAP_REPORT_DIR='~/records/saved\r' " SOLVER
         "load && ls records/saved/*");
}

static void a_folder_that_cannot_be_written_does_not_stop_the_job(void **state)
{
    struct outcome run = run_shell(": >records; " RUN "echo ran");
    assert_string_equal(run.out, "ran\n");
    assert_int_equal(run.status, 0);
    assert_contains(run.err, "mpi cannot write ");
    assert_string_equal(strstr(run.err, "Not a directory"), "Not a directory\n");
    assert_contains(run_shell(AUDIT " run --mpi --report absent -- true").err, "--report=DIR");
    assert_contains(run_shell(AUDIT " run --mpi --report ./ true").err, "--report=DIR");
    assert_contains(run_shell(AUDIT " run --report=records -- true").err, "needs --mpi");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, remove_records)
    const struct CMUnitTest tests[] = {
        TEST(a_rank_leaves_one_record_and_prints_nothing),
        TEST(names_never_collide),
        TEST(only_ranks_report),
        TEST(the_command_always_reports_and_is_counted_once),
        TEST(a_rank_that_is_ended_still_reports),
        TEST(the_folder_is_found_and_made),
        TEST(a_folder_that_cannot_be_written_does_not_stop_the_job),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
