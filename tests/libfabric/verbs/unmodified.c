/* Real transfers by a program that knows nothing of reltap, run under patch-audit. */
#include "transfers.h"

#include <unistd.h>

/* libfabric's own monitor would pass the other tests too. Ours has a thread once it is started. */
static void the_plugins_monitor_is_in_use(void **state)
{
    open_link();
    assert_soon(run_shell("grep -qx reltap/fabric /proc/%d/task/*/comm", getpid()).status == 0);
}

static void the_cache_works_after_reopening(void **state)
{
    close_link();
    open_link();
    assert_int_equal(wrong_bytes_after_free(), 0);
    close_link();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plugins_monitor_is_in_use),
        TRANSFER_TESTS,
        cmocka_unit_test(the_cache_works_after_reopening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
