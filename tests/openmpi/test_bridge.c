/* examples/openmpi, in a real job with Open MPI's own patcher off. */
#include "importing/mpirun.h"
#include "support/support.h"

static const char *run_job(const char *variables, const char *mode)
{
    if (!have_program("mpirun"))
        skip_because("mpirun is not installed");
    struct outcome job = run_shell("%s " MPIRUN OWN_TRANSPORT "--mca memory ^patcher -n 1 %s %s",
                                   variables, PROGRAM("openmpi_rcache_job"), mode);
    if (job.status != 0)
        fail_msg("the job ended with %d:\n%s%s", job.status, job.out, job.err);
    return job.out;
}

static void a_silent_hook_gives_stale_bytes(void **state)
{
    assert_string_equal(run_job("", "silent"), "again: hit\nmunmap: a\nfree: a\n");
}

static void the_bridge_gives_the_right_bytes_and_survives_wide_reports(void **state)
{
    assert_string_equal(run_job("", "bridge"),
                        "again: hit\nmunmap: b\nfree: b\ntoo wide: miss\neverything: miss\n");
}

static void nothing_is_cached_when_coverage_is_short(void **state)
{
    assert_contains(run_job("RELTAP_SOURCES=none", "bridge"),
                    "no bridge\nagain: miss\nmunmap: b\nfree: b\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_silent_hook_gives_stale_bytes),
        cmocka_unit_test(the_bridge_gives_the_right_bytes_and_survives_wide_reports),
        cmocka_unit_test(nothing_is_cached_when_coverage_is_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
