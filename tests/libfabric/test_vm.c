/* How the VM test ends on a machine that has not been prepared for it. */
#include "support/support.h"

#define UNPREPARED "XDG_CACHE_HOME='%s' " SOURCE_DIR "/scripts/vm true"

static void skips_and_says_what_is_missing(void **state)
{
    struct outcome run = run_shell("CI= " UNPREPARED, scratch_dir());
    assert_int_equal(run.status, 77);
    assert_contains(run.err, "skipped: the VM cannot start: ");
}

static void fails_in_ci(void **state)
{
    assert_int_equal(run_shell("CI=true " UNPREPARED, scratch_dir()).status, 125);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skips_and_says_what_is_missing),
        cmocka_unit_test(fails_in_ci),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
