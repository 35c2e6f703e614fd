/* The mpi plugin as a runtime loads it, and the length of its waits. */
#include "importing/loading.h"
#include "importing/rcache.h"
#include "mpi/patience.h"

#include <sys/syscall.h>
#include <unistd.h>

static void assert_is_told(void)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_int_equal(read_through_rcache(buffer), 'a');
    assert_int_equal(syscall(SYS_madvise, buffer, BUFFER_SIZE, MADV_DONTNEED), 0);
    buffer[0] = 'b';
    assert_int_equal(read_through_rcache(buffer), 'b');
}

static void the_next_load_goes_on_telling(void **state)
{
    struct plugin first = load_plugin("mpi"), second = load_plugin("mpi");
    open_rcache();
    assert_is_told();
    close_plugin(first);
    assert_is_told();
    assert_state(second, RELTAP_PLUGIN_ACTIVE, "cache_by_code");
    close_plugin(second);
    struct plugin third = load_plugin("mpi");
    assert_is_told();
    close_plugin(third);
}

static void a_wait_is_halved_and_grows_back(void **state)
{
    struct patience patience = {0};
    uint64_t now = SECOND;
    assert_int_equal(patience_left(&patience, now), 200 * MILLISECOND);
    patience_halve(&patience, now);
    assert_int_equal(patience_left(&patience, now), 100 * MILLISECOND);
    for (int i = 0; i < 20; i++)
        patience_halve(&patience, now);
    assert_int_equal(patience_left(&patience, now), MILLISECOND / 10);
    assert_in_range(patience_left(&patience, now + SECOND), 7 * MILLISECOND, 8 * MILLISECOND);
    assert_int_equal(patience_left(&patience, now + 30 * SECOND), 200 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_load_goes_on_telling),
        cmocka_unit_test(a_wait_is_halved_and_grows_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
