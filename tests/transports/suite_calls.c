/* Bad arguments, and structs of other sizes. */
#include "suite.h"

static void bad_options_are_refused_by_name(void **state)
{
    reltap_endpoint *endpoint = NULL;
    struct {
        reltap_endpoint_options options;
        uint64_t newer;
    } longer = {configuration, 1};
    longer.options.size = sizeof longer;
    assert_fails(reltap_endpoint_open(&longer.options, &endpoint), -E2BIG, "does not have");
    reltap_endpoint_options options = {0};
    assert_fails(reltap_endpoint_open(&options, &endpoint), -EINVAL, "size");
    options = (reltap_endpoint_options){.size = sizeof options, .flags = 1 << 20};
    assert_fails(reltap_endpoint_open(&options, &endpoint), -EINVAL, "flags");
    options = (reltap_endpoint_options){.size = sizeof options, .transport = "pigeon"};
    assert_fails(reltap_endpoint_open(&options, &endpoint), -EPROTONOSUPPORT, "pigeon");
    assert_fails(reltap_endpoint_open(NULL, NULL), -EINVAL, "endpoint");
    assert_null(endpoint);
    assert_ok(reltap_endpoint_close(NULL));
}

static void options_may_be_absent_shorter_or_longer(void **state)
{
    struct {
        reltap_endpoint_options options;
        uint64_t newer;
    } longer = {{.size = sizeof longer}, 0};
    reltap_endpoint_options shorter = {.size = 8, .transport = "not to be read"};
    const reltap_endpoint_options *all[] = {NULL, &shorter, &longer.options};
    for (size_t i = 0; i < 3; i++) {
        reltap_endpoint *endpoint;
        assert_ok(reltap_endpoint_open(all[i], &endpoint));
        assert_ok(reltap_endpoint_close(endpoint));
    }
}

static void a_damaged_or_short_address_is_refused(void **state)
{
    char address[RELTAP_ADDRESS_MAX];
    reltap_peer *peer = NULL;
    assert_fails(reltap_endpoint_address(left.endpoint, address, 8), -ENOSPC, "needs");
    int length = reltap_endpoint_address(left.endpoint, address, sizeof address);
    assert_in_range(length, 1, sizeof address);
    for (int i = 0; i < length; i++) {
        assert_fails(reltap_connect(left.endpoint, address, i, &peer), -EINVAL, "address");
        address[i] ^= 4;
        assert_fails(reltap_connect(left.endpoint, address, length, &peer), -EINVAL, "address");
        address[i] ^= 4;
    }
    assert_fails(reltap_connect(left.endpoint, NULL, length, &peer), -EINVAL, "address");
    assert_null(peer);
}

static void connecting_twice_is_refused(void **state)
{
    reltap_peer *peer;
    assert_fails(reltap_connect(left.endpoint, right.address, sizeof right.address, &peer),
                 -EISCONN, "before");
    pass_message(&left, &right, 10, 1);
}

static void a_bad_transfer_is_refused_and_left_untouched(void **state)
{
    char byte;
    reltap_transfer transfer = {.size = sizeof transfer, .status = 42};
    assert_fails(reltap_send(NULL, "", 1, &transfer), -EINVAL, "peer");
    assert_fails(reltap_send(left.peer, NULL, 1, &transfer), -EINVAL, "buffer");
    assert_fails(reltap_send(left.peer, "", UINT64_MAX, &transfer), -EINVAL, "no buffer has");
    assert_fails(reltap_receive(left.peer, &byte, 1, NULL), -EINVAL, "transfer");
    transfer.size = 0;
    assert_fails(reltap_receive(left.peer, &byte, 1, &transfer), -EINVAL, "size");
    assert_int_equal(transfer.status, 42);
    assert_fails(reltap_progress(NULL), -EINVAL, "endpoint");
    pass_message(&left, &right, 10, 1);
}

static void statistics_fill_only_what_the_caller_knows(void **state)
{
    reltap_endpoint_statistics statistics = {.size = 8, .peer_bytes = 42};
    assert_ok(reltap_endpoint_get_statistics(left.endpoint, &statistics));
    assert_int_equal(statistics.size, 8);
    assert_int_equal(statistics.peers, 1);
    assert_int_equal(statistics.peer_bytes, 42);
    assert_in_range(side_statistics(&left).peer_bytes, 128 * KIB, 280 * KIB);
}

int test_calls(void)
{
    const struct CMUnitTest calls[] = {
        cmocka_unit_test(bad_options_are_refused_by_name),
        cmocka_unit_test(options_may_be_absent_shorter_or_longer),
        cmocka_unit_test(a_damaged_or_short_address_is_refused),
        cmocka_unit_test(connecting_twice_is_refused),
        cmocka_unit_test(a_bad_transfer_is_refused_and_left_untouched),
        cmocka_unit_test(statistics_fill_only_what_the_caller_knows),
    };
    return cmocka_run_group_tests(calls, pair_open, pair_close);
}
