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

static void connect_to_a_closed_endpoint(void *name)
{
    if (!try_provider(name))
        return;
    side_open(&left);
    side_open(&right);
    struct side gone = right;
    side_close(&right);
    int error = reltap_connect(left.endpoint, gone.address, sizeof gone.address, &left.peer);
    assert_true(error == 0 || error == -ECONNRESET);
    side_close(&left);
}

static void connecting_to_a_closed_endpoint_of_the_same_process_does_not_crash(void **state)
{
    for (size_t i = 0; i < sizeof providers / sizeof *providers; i++)
        in_child(connect_to_a_closed_endpoint, (void *)providers[i], 120);
}

/* The message is larger than any socket's buffers, so it needs the sender's progress to the end. */
static void close_in_the_middle_of_a_message(void *name)
{
    enum { LENGTH = 64 * MIB };
    static char sent[LENGTH], received[LENGTH];
    reltap_transfer send, receive;
    if (!try_provider(name))
        return;
    pair_open(NULL);
    sent[0] = 1;
    start_send(left.peer, sent, LENGTH, &send);
    start_receive(right.peer, received, LENGTH, &receive);
    while (!*(volatile char *)received)
        progress_all();
    side_close(&right);
    assert_int_not_equal(receive.status, RELTAP_PENDING);
    int sent_status = finish(&send);
    assert_true(sent_status == 0 || sent_status == -ECONNRESET);
    side_close(&left);
}

static void an_endpoint_closes_while_a_large_message_arrives(void **state)
{
    for (size_t i = 0; i < sizeof providers / sizeof *providers; i++)
        in_child(close_in_the_middle_of_a_message, (void *)providers[i], 120);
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
        cmocka_unit_test(connecting_to_a_closed_endpoint_of_the_same_process_does_not_crash),
        cmocka_unit_test(an_endpoint_closes_while_a_large_message_arrives),
        cmocka_unit_test(a_provider_that_exceeds_the_limit_on_files_does_not_kill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
