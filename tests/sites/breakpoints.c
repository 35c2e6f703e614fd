/* A uprobe or a debugger's breakpoint on munmap works, and loses no release, whenever it comes and
 * goes. The steps are those of probed.c. */
#include "harness/process.h"

static void a_uprobe_comes_and_goes_at_any_time(void **state)
{
    static const char *const orders[] = {"surdr", "usrdr", "surcrdr", "usrcrdsr", "usdrurdcr"};
    if (EMULATED)
        skip_because("no uprobe can be set here");
    assert_int_equal(run_shell("mkdir '%s/private' && cp \"$('%s' libc)\" '%s/private/libc.so.6'",
                               scratch_dir(), PROGRAM("probed"), scratch_dir())
                         .status,
                     0);
    for (size_t i = 0; i < COUNT(orders); i++) {
        struct outcome outcome = run_shell("LD_PRELOAD='%s/private/libc.so.6' '%s' %s",
                                           scratch_dir(), PROGRAM("probed"), orders[i]);
        if (outcome.status == 77)
            skip_because("no uprobe can be set here");
        if (outcome.status)
            fail_msg("%s: status %d, %s", orders[i], outcome.status, outcome.out);
    }
}

/* The breakpoint is set at the first pause, and deleted at the second. Each `r` between hits twice.
 */
static void a_breakpoint_comes_and_goes_at_any_time(void **state)
{
    static const char *const orders[] = {"sprrpr", "psrrpr", "sprcrpsr"};
    if (EMULATED)
        skip_because("qemu-user has no ptrace");
    for (size_t i = 0; i < COUNT(orders); i++) {
        struct outcome outcome = run_shell(
            "gdb -nx -batch -iex 'set auto-load off' -iex 'set debuginfod enabled off' "
            "-ex 'break pause_here' -ex run -ex 'break munmap' -ex 'ignore 2 1000' -ex continue "
            "-ex 'info breakpoints 2' -ex delete -ex continue --args '%s' %s",
            PROGRAM("probed"), orders[i]);
        const char *hits = strstr(outcome.out, "already hit ");
        assert_contains(outcome.out, "all went well");
        assert_true(hits && strtol(hits + strlen("already hit "), NULL, 10) >= 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_uprobe_comes_and_goes_at_any_time),
                                       cmocka_unit_test(a_breakpoint_comes_and_goes_at_any_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
