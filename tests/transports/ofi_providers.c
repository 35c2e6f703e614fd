/* Closing ofi endpoints, and limits, on each provider that needs no more than this machine. */
#include <sys/resource.h>

#include "harness.h"

static const char *const providers[] = {"shm", "tcp", "net", "udp", "sockets"};

static bool try_provider(const char *name)
{
    configuration = (reltap_endpoint_options){.size = sizeof configuration,
                                              .transport = "ofi",
                                              .provider = name,
                                              .node = strcmp(name, "shm") ? "127.0.0.1" : NULL};
    reltap_endpoint *endpoint = NULL;
    int error = reltap_endpoint_open(&configuration, &endpoint);
    reltap_endpoint_close(endpoint);
    return error != -ENODEV;
}

/* What the two endpoints do before the first closes, and what the second does after that. */
enum { SILENT, TALKED, UNANSWERED, BEFORE_COUNT };
enum { CLOSES, SENDS, AFTER_COUNT };

static void close_in_turn(int before, int after)
{
    static char large[MIB];
    reltap_transfer pending, late = {.size = sizeof late};
    pair_open(NULL);
    if (before != SILENT) {
        pass_message(&left, &right, 1, 1);
        pass_message(&right, &left, 1, 2);
    }
    if (before == UNANSWERED)
        start_send(left.peer, large, sizeof large, &pending);
    side_close(&left);
    if (after == SENDS) {
        int error = reltap_send(right.peer, "x", 1, &late);
        assert_true(error == 0 || error == -ECONNRESET);
        progress_for(0.02);
    }
    side_close(&right);
    assert_int_not_equal(late.status, RELTAP_PENDING);
}

static void close_in_every_way(void *name)
{
    if (!try_provider(name))
        return;
    unsigned descriptors = count_descriptors(), mappings = count_mappings("/dev/shm");
    for (int before = 0; before < BEFORE_COUNT; before++)
        for (int after = 0; after < AFTER_COUNT; after++)
            close_in_turn(before, after);
    assert_int_equal(count_mappings("/dev/shm"), mappings);
    assert_int_equal(count_descriptors(), descriptors);
    print_message("closed on %s\n", (const char *)name);
}

static void two_endpoints_of_one_process_close_in_turn(void **state)
{
    for (size_t i = 0; i < sizeof providers / sizeof *providers; i++)
        in_child(close_in_every_way, (void *)providers[i], 120);
}

static void open_with_no_room_for_files(void *unused)
{
    assert_true(try_provider("shm"));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max}), 0);
    int error = reltap_endpoint_open(&configuration, &left.endpoint);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_true(error < 0);
}

static void a_provider_that_exceeds_the_limit_on_files_does_not_kill(void **state)
{
    in_child(open_with_no_room_for_files, NULL, 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_endpoints_of_one_process_close_in_turn),
        cmocka_unit_test(a_provider_that_exceeds_the_limit_on_files_does_not_kill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
