/* What `patch-audit run` sets and says for MPI, with no MPI library. */
#include "support/support.h"

#include <string.h>

#define RUN PATCH_AUDIT " run "
/* Prints the plugins without their folder. */
#define SHOW " -- sh -c 'echo \"$RELTAP_PLUGINS\"' 2>/dev/null | sed 's|[^;]*/reltap/||g'"
#define PRELOADED "LD_PRELOAD=" BUILD_DIR "/lib/libreltap-preload.so "

static void assert_sets(const char *command, const char *expected)
{
    assert_string_equal(run_shell("%s" SHOW, command).out, expected);
}

static void mpi_sets_no_variable_of_another_librarys(void **state)
{
    assert_sets(RUN "--mpi --keep-hooks --report", "mpi.so:report,keep_hooks\n");
    assert_sets(RUN "--mpi -- " RUN "--mpi", "mpi.so\n");
    assert_string_equal(
        run_shell("env -i " RUN "--mpi -- /usr/bin/env | cut -d= -f1 | grep -v ^RELTAP_").out,
        "LD_PRELOAD\n");
    assert_contains(run_shell(RUN "--keep-hooks -- true").err, "--keep-hooks needs --mpi");
}

static void the_users_own_settings_win(void **state)
{
    assert_sets("RELTAP_PLUGINS=align,ucx:report " RUN "--mpi", "align;ucx.so:report;mpi.so\n");
    assert_sets("RELTAP_PLUGINS='openmpi;MPI:report=no' " RUN "--mpi --keep-hooks --report",
                "openmpi.so:report,keep_hooks;mpi.so:report,keep_hooks,report=no\n");
    assert_sets(RUN "--mpi --plugin trace:callers=/mpi", "trace.so:callers=/mpi;mpi.so\n");
    struct outcome run = run_shell(RUN "--mpi --report --plugin libfabric:report=off -- ls /");
    assert_contains(run.err, "UCX: UNUSED");
    assert_null(strstr(run.err, "libfabric"));
}

static const char *copy_of_libraries(const char *name)
{
    static char folder[256];
    snprintf(folder, sizeof folder, "%s/%s", scratch_dir(), name);
    assert_int_equal(run_shell("cp -a " BUILD_DIR "/lib %s", folder).status, 0);
    return folder;
}

static void the_variable_brings_whichever_plugins_are_installed(void **state)
{
    const char *folder = copy_of_libraries("fewer");
    struct outcome run =
        run_shell("rm %s/reltap/ucx.so; LD_LIBRARY_PATH=%s RELTAP_PLUGINS=mpi:report "
                  "LD_PRELOAD=libreltap-preload.so RELTAP_RUN=$$ exec ls /",
                  folder, folder);
    assert_int_equal(run.status, 0);
    assert_contains(run.err, "Open MPI: UNUSED");
    assert_null(strstr(run.err, "ucx"));
    assert_null(strstr(run.err, "UCX"));
    run = run_shell(PRELOADED "RELTAP_PLUGINS=mpi:reprot ls /");
    assert_int_equal(run.status, 2);
    assert_contains(run.err, "reprot");
}

static void assert_runs_with_one_line(struct outcome run, const char *reason)
{
    assert_int_equal(run.status, 0);
    assert_string_equal(run.out, "ran\n");
    assert_contains(run.err, "runs without reltap");
    assert_contains(run.err, reason);
    assert_string_equal(strchr(run.err, '\n'), "\n");
}

static void a_static_program_starts(void **state)
{
    if (run_shell("cd %s && echo 'int puts(const char *); int main(void) { puts(\"ran\"); }' | "
                  "cc -static -x c - -o static",
                  scratch_dir())
            .status != 0)
        skip_because("there is no static libc");
    assert_runs_with_one_line(run_shell(RUN "--mpi -- %s/static", scratch_dir()), "statically");
    assert_int_equal(run_shell(RUN "-- %s/static", scratch_dir()).status, 2);
}

/* As on an older glibc, libreltap asks for a version of its symbols that is not there. The two
 * libraries that the loader itself must load ask for none. */
static void a_program_starts_where_libreltap_cannot_be_loaded(void **state)
{
    const char *folder = copy_of_libraries("newer");
    assert_string_equal(run_shell("cd %s; readelf -V libreltap-preload.so libreltap-shim.so.1 | "
                                  "grep 'GLIBC_2.\\(29\\|[3-9][0-9]\\)'",
                                  folder)
                            .out,
                        "");
    run_shell("sed -i 's/GLIBC_2\\./GLIBC_9./g' %s/libreltap.so.1.*", folder);
    assert_runs_with_one_line(run_shell("LD_LIBRARY_PATH=%s LD_PRELOAD=libreltap-preload.so "
                                        "RELTAP_PLUGINS=mpi /bin/echo ran",
                                        folder),
                              "GLIBC_9.");
}

static void json_is_asked_of_each_plugin_that_has_it(void **state)
{
    assert_sets(RUN "--plugin stats --plugin trace:file=/dev/null --plugin align --format json",
                "stats.so:format=json;trace.so:format=jsonl,file=/dev/null;align.so\n");
    assert_int_equal(run_shell(RUN "--format json --plugin stats -- /bin/echo").err[0], '{');
    assert_int_not_equal(
        run_shell(RUN "--format json --plugin stats:format=text -- /bin/echo").err[0], '{');
}

static void the_report_shows_a_plugin_that_was_never_used(void **state)
{
    assert_string_equal(run_shell(RUN "--mpi -- true").err, "");
    /* ls closes standard error in an exit handler. */
    assert_contains(run_shell("PMI_RANK=7 " RUN "--mpi --report -- ls /").err,
                    "reltap: rank 7: UCX: UNUSED (UCX has not asked for unmap events)\n");
    assert_contains(run_shell(RUN "--mpi --report --format json -- true").err,
                    "\"rank\":null,\"cache\":\"libfabric\",\"state\":\"unused\",\"releases\":0,");
    assert_contains(run_shell(RUN "--report -- true").err, "--report needs --mpi");
}

/* The launcher is /bin/true under another name. */
static const char *launch(const char *launcher, const char *arguments)
{
    struct outcome run = run_shell("cd %s && ln -sf /bin/true %s && PATH=.:" BUILD_DIR
                                   "/bin:$PATH patch-audit run --mpi -- %s %s",
                                   scratch_dir(), launcher, launcher, arguments);
    assert_int_equal(run.status, 0);
    return run.err;
}

static void a_launcher_gets_a_warning_and_the_right_line(void **state)
{
    assert_contains(launch("mpirun", "-n 4 ./solver"), "only the ranks on this node");
    assert_contains(launch("mpirun", "-n 4 --mca plm_rsh_agent false --oversubscribe sh -c 'a b'"),
                    "\n  mpirun -n 4 --mca plm_rsh_agent false --oversubscribe patch-audit run "
                    "--mpi -- sh -c 'a b'\n");
    assert_contains(launch("srun", "-p test --nodes=2 --unknown ./solver -n 3"),
                    "  srun -p test --nodes=2 --unknown patch-audit run --mpi -- ./solver -n 3\n");
    assert_contains(launch("mpiexec.hydra", "-n 1 ./a : -n 2 ./b"),
                    "-n 1 patch-audit run --mpi -- ./a : -n 2 patch-audit run --mpi -- ./b\n");
    assert_contains(launch("flux", "run -n 4 ./solver"),
                    "  flux run -n 4 patch-audit run --mpi -- ./solver\n");
    assert_contains(launch("mpiexec", "--app file"),
                    "  mpiexec OPTION... patch-audit run --mpi -- PROGRAM...\n");
    assert_string_equal(launch("mpirun", "-n 4 patch-audit run --mpi -- ./solver"), "");
    assert_string_equal(launch("srunner", "-n 4 ./solver"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mpi_sets_no_variable_of_another_librarys),
        cmocka_unit_test(the_variable_brings_whichever_plugins_are_installed),
        cmocka_unit_test(a_static_program_starts),
        cmocka_unit_test(a_program_starts_where_libreltap_cannot_be_loaded),
        cmocka_unit_test(the_users_own_settings_win),
        cmocka_unit_test(json_is_asked_of_each_plugin_that_has_it),
        cmocka_unit_test(the_report_shows_a_plugin_that_was_never_used),
        cmocka_unit_test(a_launcher_gets_a_warning_and_the_right_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
