/* How peers come and go. */
#include <signal.h>
#include <unistd.h>

#include "suite.h"

static void an_endpoint_can_talk_to_itself(void **state)
{
    side_connect(&left, left.address);
    pass_message(&left, &left, 10, 1);
    pass_message(&left, &left, 300 * KIB, 2);
}

static void messages_may_be_sent_before_the_other_side_connects(void **state)
{
    char text[6];
    side_open(&right);
    side_connect(&left, right.address);
    assert_ok(send_now(left.peer, "early", sizeof text));
    progress_for(0.02);
    side_connect(&right, left.address);
    assert_ok(receive_now(right.peer, text, sizeof text));
    assert_string_equal(text, "early");
}

static void several_processes_are_kept_apart(void **state)
{
    enum { COUNT = 3, LENGTH = 100 * KIB };
    struct {
        pid_t pid;
        reltap_peer *peer;
        char *bytes;
        reltap_transfer send, receive;
    } all[COUNT];
    for (unsigned i = 0; i < COUNT; i++) {
        all[i].pid = spawn_connected(&left, echo);
        all[i].peer = left.peer;
        all[i].bytes = new_message(2 * LENGTH, i);
    }
    for (unsigned i = 0; i < COUNT; i++) {
        start_receive(all[i].peer, all[i].bytes + LENGTH, LENGTH, &all[i].receive);
        start_send(all[COUNT - 1 - i].peer, all[COUNT - 1 - i].bytes, LENGTH, &all[i].send);
    }
    for (unsigned i = 0; i < COUNT; i++) {
        assert_ok(finish(&all[i].send));
        assert_ok(finish(&all[i].receive));
        assert_message(all[i].bytes + LENGTH, LENGTH, i);
        assert_echoes(all[i].peer, 10, i);
    }
    assert_int_equal(side_statistics(&left).peers, COUNT);
    side_close(&left);
    for (unsigned i = 0; i < COUNT; i++) {
        assert_int_equal(reap(all[i].pid), 0);
        free(all[i].bytes);
    }
}

static void a_closed_peer_is_gone_once_its_last_message_is_taken(void **state)
{
    char text[5];
    pass_message(&left, &right, 1, 1);
    assert_ok(send_now(right.peer, "last", sizeof text));
    side_close(&right);
    while (side_statistics(&left).peers)
        progress_for(0.001);
    assert_fails(send_now(left.peer, "", 1), -ECONNRESET, "the peer is gone");
    assert_ok(receive_now(left.peer, text, sizeof text));
    assert_string_equal(text, "last");
    assert_fails(receive_now(left.peer, text, sizeof text), -ECONNRESET, "the peer is gone");
}

static void closing_cancels_transfers_and_takes_back_their_buffers(void **state)
{
    char *bytes = new_message(MIB, 1), byte;
    reltap_transfer send, receive;
    pass_message(&left, &right, 1, 1);
    start_send(left.peer, bytes, MIB, &send);
    start_receive(left.peer, &byte, 1, &receive);
    progress_for(0.01);
    side_close(&left);
    assert_fails(send.status, -ECANCELED, "closed");
    assert_int_equal(receive.status, -ECANCELED);
    assert_fails(receive_now(right.peer, bytes, MIB), -ECONNRESET, "the peer is gone");
    free(bytes);
}

static void echo_once_and_stall(struct side *side)
{
    char byte;
    assert_ok(receive_now(side->peer, &byte, 1));
    assert_ok(send_now(side->peer, &byte, 1));
    progress_for(0.02);
    pause();
}

static void a_stalled_peer_is_waited_for_and_a_killed_one_is_gone(void **state)
{
    char *bytes = new_message(MIB, 1), byte;
    pid_t stalled = spawn_connected(&left, echo_once_and_stall);
    assert_echoes(left.peer, 1, 1);
    reltap_transfer send, receive;
    start_send(left.peer, bytes, MIB, &send);
    start_receive(left.peer, &byte, 1, &receive);
    progress_for(configuration.transport ? 1.5 : 0.1);
    assert_int_equal(send.status, RELTAP_PENDING);
    assert_int_equal(receive.status, RELTAP_PENDING);
    kill(stalled, SIGKILL);
    assert_int_equal(reap(stalled), 128 + SIGKILL);
    assert_fails(finish(&receive), -ECONNRESET, "the peer is gone");
    assert_int_equal(finish(&send), -ECONNRESET);
    free(bytes);

    pid_t next = spawn_connected(&left, echo);
    assert_echoes(left.peer, 100 * KIB, 2);
    side_close(&left);
    assert_int_equal(reap(next), 0);
}

static void close_the_inherited(void *pending)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    assert_fails(reltap_send(left.peer, "", 1, &transfer), -ECHILD, "fork");
    assert_fails(reltap_progress(left.endpoint), -ECHILD, "fork");
    pair_close(NULL);
    assert_int_equal(((reltap_transfer *)pending)->status, RELTAP_PENDING);
}

static void a_child_can_only_close_what_it_inherits_and_that_harms_nothing(void **state)
{
    char *bytes = new_message(100 * KIB, 1);
    pass_bytes(&left, &right, bytes, 100 * KIB, 1);
    reltap_transfer pending;
    start_receive(left.peer, NULL, 0, &pending);
    in_child(close_the_inherited, &pending, 60);
    assert_ok(send_now(right.peer, NULL, 0));
    assert_ok(finish(&pending));
    progress_for(0.05);
    fill(bytes, 100 * KIB, 2);
    pass_bytes(&left, &right, bytes, 100 * KIB, 2);
    pass_message(&right, &left, 10, 3);
    free(bytes);
}

int test_peers(void)
{
    const struct CMUnitTest peers[] = {
        ALONE(an_endpoint_can_talk_to_itself),
        ALONE(messages_may_be_sent_before_the_other_side_connects),
        ALONE(several_processes_are_kept_apart),
        PAIRED(a_closed_peer_is_gone_once_its_last_message_is_taken),
        PAIRED(closing_cancels_transfers_and_takes_back_their_buffers),
        ALONE(a_stalled_peer_is_waited_for_and_a_killed_one_is_gone),
        PAIRED(a_child_can_only_close_what_it_inherits_and_that_harms_nothing),
    };
    return cmocka_run_group_tests(peers, NULL, NULL);
}
