/* What `patch-audit run` sets and says for MPI, with no MPI library. */
#include "support/support.h"

#include <string.h>

#define RUN PATCH_AUDIT " run "
/* Prints the plugins without their folder, and the variables for UCX. */
#define SHOW                                                                             \
    " -- sh -c 'echo \"$RELTAP_PLUGINS $UCX_MEM_MMAP_HOOK_MODE,$RELTAP_UCX_FALLBACK\"' " \
    "2>/dev/null | "                                                                     \
    "sed 's|[^;]*/reltap/||g'"

static void assert_sets(const char *command, const char *expected)
{
    assert_string_equal(run_shell("%s" SHOW, command).out, expected);
}

static void mpi_adds_three_plugins_and_keeps_ucx_from_patching(void **state)
{
    assert_sets(RUN "--mpi", "openmpi.so;libfabric.so;ucx.so reloc,bistro\n");
    assert_sets(RUN "--plugin ucx", "ucx.so reloc,bistro\n");
    assert_sets("RELTAP_SOURCES=none " RUN "--plugin ucx", "ucx.so ,\n");
    assert_sets(RUN "--plugin libfabric", "libfabric.so ,\n");
    assert_sets(RUN "--mpi -- " RUN "--mpi", "openmpi.so;libfabric.so;ucx.so reloc,bistro\n");
}

static void the_users_own_settings_win(void **state)
{
    assert_sets("UCX_MEM_MMAP_HOOK_MODE=reloc RELTAP_PLUGINS=align,ucx:report " RUN "--mpi",
                "align,ucx:report;openmpi.so;libfabric.so reloc,\n");
    assert_sets(
        RUN "--mpi --report --plugin libfabric:now,report=off",
        "libfabric.so:report,now,report=off;openmpi.so:report;ucx.so:report reloc,bistro\n");
}

static void json_is_asked_of_each_plugin_that_has_it(void **state)
{
    assert_sets(RUN "--plugin stats --plugin trace:file=/dev/null --plugin align --format json",
                "stats.so:format=json;trace.so:format=jsonl,file=/dev/null;align.so ,\n");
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
        cmocka_unit_test(mpi_adds_three_plugins_and_keeps_ucx_from_patching),
        cmocka_unit_test(the_users_own_settings_win),
        cmocka_unit_test(json_is_asked_of_each_plugin_that_has_it),
        cmocka_unit_test(the_report_shows_a_plugin_that_was_never_used),
        cmocka_unit_test(a_launcher_gets_a_warning_and_the_right_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
