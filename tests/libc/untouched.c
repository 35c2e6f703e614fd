/* However a glibc was linked, patch-audit finds nothing in a process that nobody has patched. */
#include "support/support.h"

/* `program` echoes a line once it is running, and ends with its input. */
static void assert_no_finding(const char *program)
{
    struct outcome outcome = run_shell("cd %s; rm -f in out; mkfifo in out; %s <in >out &"
                                       "exec 3>in 4<out; echo >&3; read line <&4;"
                                       "exec " PATCH_AUDIT " pid --fail-on any $!",
                                       scratch_dir(), program);
    if (outcome.status != 0)
        fail_msg("patch-audit gave %d:\n%s%s", outcome.status, outcome.out, outcome.err);
}

static void a_program_of_this_build_has_no_finding(void **state)
{
    assert_no_finding(PROGRAM("libc_idler"));
    assert_no_finding("LD_BIND_NOW=1 " PROGRAM("libc_idler"));
}

static void a_program_of_the_system_has_no_finding(void **state)
{
    assert_no_finding("cat");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_of_this_build_has_no_finding),
        cmocka_unit_test(a_program_of_the_system_has_no_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
