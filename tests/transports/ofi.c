/* The ofi transport's own behaviour, on tcp over loopback. */
#include <rdma/fi_endpoint.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "harness.h"
#include "transports/address.h"
#include "transports/ofi/frame.h"

static int use_tcp(void **state)
{
    pair_close(NULL);
    configure("tcp");
    return 0;
}

static void an_unknown_provider_is_refused_by_name(void **state)
{
    unsigned descriptors = count_descriptors();
    configuration.provider = "pigeon";
    assert_fails(reltap_endpoint_open(&configuration, &left.endpoint), -ENODEV, "pigeon");
    assert_int_equal(count_descriptors(), descriptors);
}

static void an_address_of_the_other_transport_is_refused(void **state)
{
    side_open(&left);
    configure("shm");
    side_open(&right);
    assert_fails(reltap_connect(left.endpoint, right.address, sizeof right.address, &left.peer),
                 -EAFNOSUPPORT, "is for shm");
    assert_fails(reltap_connect(right.endpoint, left.address, sizeof left.address, &right.peer),
                 -EAFNOSUPPORT, "is for ofi");
}

static void a_peer_that_never_answers_times_out(void **state)
{
    reltap_endpoint *deaf;
    char address[RELTAP_ADDRESS_MAX], byte;
    assert_ok(reltap_endpoint_open(&configuration, &deaf));
    assert_ok(reltap_endpoint_address(deaf, address, sizeof address));
    configuration.connect_timeout_ms = 100;
    side_open(&left);
    side_connect(&left, address);
    assert_fails(receive_now(left.peer, &byte, 1), -ECONNRESET, "never answered");
    assert_ok(reltap_endpoint_close(deaf));
}

static void large_messages_go_to_the_provider_in_place(void **state)
{
    pair_open(NULL);
    pass_message(&left, &right, 1000, 1);
    pass_message(&left, &right, MIB, 2);
    assert_int_equal(side_statistics(&right).copied_bytes, 1000);
    assert_int_equal(side_statistics(&right).direct_bytes, MIB);
    assert_int_equal(side_statistics(&right).cache_misses, 0); /* tcp asks for no registration */
}

static void echo_briefly(struct side *side)
{
    char byte;
    assert_ok(receive_now(side->peer, &byte, 1));
    assert_ok(send_now(side->peer, &byte, 1));
    assert_ok(receive_now(side->peer, &byte, 1));
    ualarm(2000 + getpid() * 997 % 5000, 0);
    echo(side);
}

static void peers_that_die_in_the_middle_of_large_messages_are_gone(void **state)
{
    enum { COUNT = 4, ROUNDS = 200 };
    static char sent[MIB], received[COUNT][MIB];
    static reltap_transfer sends[COUNT][ROUNDS], receives[COUNT][ROUNDS];
    pid_t children[COUNT];
    side_open(&left);
    for (int i = 0; i < COUNT; i++) {
        children[i] = spawn_connected(&left, echo_briefly);
        assert_echoes(left.peer, 1, i);
        assert_ok(send_now(left.peer, "", 1));
        for (int round = 0; round < ROUNDS; round++) {
            start_send(left.peer, sent, MIB, &sends[i][round]);
            start_receive(left.peer, received[i], MIB, &receives[i][round]);
        }
        progress_for(0.01);
    }
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(finish(&sends[i][ROUNDS - 1]), -ECONNRESET);
        assert_int_equal(finish(&receives[i][ROUNDS - 1]), -ECONNRESET);
        assert_int_equal(reap(children[i]), 128 + SIGALRM);
    }
}

/* The transport's frames are in mappings that a child does not inherit. */
static unsigned long uninherited_kib(void)
{
    unsigned long total = 0, size = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    assert_non_null(maps);
    for (char line[512]; fgets(line, sizeof line, maps);) {
        if (strncmp(line, "Size:", 5) == 0)
            size = strtoul(line + 5, NULL, 10);
        else if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dc"))
            total += size;
    }
    fclose(maps);
    return total;
}

static void await_uninherited_kib(unsigned long wanted)
{
    for (int tries = 0; tries < 3000 && uninherited_kib() != wanted; tries++)
        progress_for(0.01);
    assert_int_equal(uninherited_kib(), wanted);
}

static void a_peer_that_goes_before_we_connect_leaves_only_its_messages(void **state)
{
    char text[5];
    side_open(&left);
    unsigned long before = uninherited_kib();
    side_open(&right);
    side_connect(&right, left.address);
    assert_ok(send_now(right.peer, "last", sizeof text));
    progress_for(0.1);
    struct side gone = right;
    side_close(&right);
    await_uninherited_kib(before);
    side_connect(&left, gone.address);
    assert_ok(receive_now(left.peer, text, sizeof text));
    assert_string_equal(text, "last");
}

static void a_peer_that_dies_while_nothing_is_pending_leaves_no_mapping(void **state)
{
    side_open(&left);
    unsigned long before = uninherited_kib();
    pid_t child = spawn_connected(&left, echo);
    assert_echoes(left.peer, 1, 1);
    assert_true(uninherited_kib() > before);
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(reap(child), 128 + SIGKILL);
    await_uninherited_kib(before);
    assert_int_equal(side_statistics(&left).peers, 0);
}

static bool blocks_are_aligned(void)
{
    void *volatile blocks[8];
    bool aligned = true;
    for (size_t i = 0; i < 8; i++) {
        blocks[i] = malloc(20000 + 48 * i);
        aligned &= (uintptr_t)blocks[i] % 4096 == 0;
    }
    for (size_t i = 0; i < 8; i++)
        free(blocks[i]);
    return aligned;
}

static void alignment_is_requested_only_when_the_options_say_so(void **state)
{
    side_open(&left);
    assert_false(blocks_are_aligned());
    configuration.align_bytes = 4096;
    configuration.align_from = 16 * KIB;
    side_open(&right);
    assert_true(blocks_are_aligned());
    side_close(&right);
    assert_false(blocks_are_aligned());
    configuration.align_bytes = 3000;
    assert_fails(reltap_endpoint_open(&configuration, &right.endpoint), -EINVAL, "power of two");
}

/* A bare libfabric endpoint, from which the test sends frames in the name of `right`. */
static struct {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
} bare;

static void open_bare(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup(configuration.provider);
    assert_false(
        fi_getinfo(FI_VERSION(1, 9), configuration.node, NULL, FI_SOURCE, hints, &bare.info) ||
        fi_fabric(bare.info->fabric_attr, &bare.fabric, NULL) ||
        fi_domain(bare.fabric, bare.info, &bare.domain, NULL) ||
        fi_av_open(bare.domain, &(struct fi_av_attr){0}, &bare.av, NULL) ||
        fi_cq_open(bare.domain, &(struct fi_cq_attr){0}, &bare.cq, NULL) ||
        fi_endpoint(bare.domain, bare.info, &bare.ep, NULL) ||
        fi_ep_bind(bare.ep, &bare.av->fid, 0) ||
        fi_ep_bind(bare.ep, &bare.cq->fid, FI_TRANSMIT | FI_RECV) || fi_enable(bare.ep));
    fi_freeinfo(hints);
}

static void send_bare(struct frame *frame, size_t bytes)
{
    struct address to, from;
    memcpy(&to, left.address, sizeof to);
    memcpy(&from, right.address, sizeof from);
    frame->from = from.id;
    frame->to += to.id;
    fi_addr_t target;
    struct fi_cq_err_entry entry;
    assert_int_equal(fi_av_insert(bare.av, to.name, 1, &target, 0, NULL), 1);
    while (fi_send(bare.ep, frame, FRAME_HEADER + bytes, NULL, target, NULL) == -FI_EAGAIN) {
        fi_cq_read(bare.cq, &entry, 0);
        progress_for(0.001);
    }
    while (fi_cq_read(bare.cq, &entry, 1) == -FI_EAGAIN)
        progress_for(0.001);
}

static void a_corrupt_frame_is_an_error(void **state)
{
    static struct {
        struct frame frame;
        size_t bytes;
        const char *cause;
    } cases[] = {
        {{.kind = FRAME_PART, .length = 5}, 6, "corrupt length"},
        {{.kind = FRAME_OFFER, .length = UINT64_MAX}, 0, "corrupt length"},
        {{.kind = FRAME_PART, .number = WINDOW}, 0, "corrupt frame"},
        {{.kind = FRAME_PART, .taken = 1}, 0, "corrupt counter"},
        {{.kind = 99}, 0, "corrupt frame"},
    };
    open_bare();
    side_open(&left);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char bytes[100];
        side_open(&right);
        side_connect(&left, right.address);
        /* First one that is for some other endpoint, and must be ignored. */
        send_bare(&(struct frame){.to = 1, .kind = FRAME_PART}, 0);
        send_bare(&cases[i].frame, cases[i].bytes);
        assert_fails(receive_now(left.peer, bytes, sizeof bytes), -EPROTO, cases[i].cause);
        side_close(&right);
    }
}

int main(void)
{
    configure("tcp");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_address_of_the_other_transport_is_refused, use_tcp),
        cmocka_unit_test_teardown(an_unknown_provider_is_refused_by_name, use_tcp),
        cmocka_unit_test_teardown(a_peer_that_never_answers_times_out, use_tcp),
        cmocka_unit_test_teardown(large_messages_go_to_the_provider_in_place, use_tcp),
        cmocka_unit_test_teardown(peers_that_die_in_the_middle_of_large_messages_are_gone, use_tcp),
        cmocka_unit_test_teardown(a_peer_that_goes_before_we_connect_leaves_only_its_messages,
                                  use_tcp),
        cmocka_unit_test_teardown(a_peer_that_dies_while_nothing_is_pending_leaves_no_mapping,
                                  use_tcp),
        cmocka_unit_test_teardown(alignment_is_requested_only_when_the_options_say_so, use_tcp),
        cmocka_unit_test_teardown(a_corrupt_frame_is_an_error, use_tcp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
