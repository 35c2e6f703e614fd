/* The ping-pong example, started in each of its ways. */
#include <unistd.h>

#include "support/support.h"

#define PINGPONG BUILD_DIR "/bin/pingpong"

static void assert_plays(const char *command)
{
    static const char *const transports[] = {"", "ofi"};
    for (int i = 0; i <= HAVE_OFI; i++) {
        struct outcome game = run_shell("%s %s", command, transports[i]);
        assert_string_equal(game.err, "");
        assert_int_equal(game.status, 0);
        assert_contains(game.out, "       8 bytes");
        assert_contains(game.out, " 1048576 bytes");
    }
}

static void it_starts_by_itself(void **state)
{
    assert_plays(PINGPONG);
}

static void it_starts_under_mpirun(void **state)
{
    if (access(PINGPONG "-mpi", X_OK) != 0 || !have_program("mpirun"))
        skip_because("the ping-pong under mpirun needs Open MPI");
    assert_plays("mpirun -n 2 --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
                 "--mca btl self,vader --mca oob_tcp_if_include lo " PINGPONG "-mpi");
}

static void it_names_a_transport_that_does_not_exist(void **state)
{
    struct outcome game = run_shell(PINGPONG " pigeon");
    assert_int_equal(game.status, 1);
    assert_contains(game.err, "no transport \"pigeon\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_starts_by_itself),
        cmocka_unit_test(it_starts_under_mpirun),
        cmocka_unit_test(it_names_a_transport_that_does_not_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
