/* The shm transport when what lies in a segment is wrong. One endpoint talks to itself, and the
 * test writes into its only segment. */
#include <inttypes.h>
#include <stdio.h>

#include "harness.h"
#include "transports/shm/segment.h"

static struct segment *segment;
static char bytes[MIB];

static int open_loop(void **state)
{
    side_open(&left);
    side_connect(&left, left.address);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);)
        if (strstr(line, "reltap-shm"))
            segment = (struct segment *)strtoumax(line, NULL, 16);
    fclose(maps);
    return 0;
}

static void put_box(unsigned number, uint32_t kind, uint64_t length, uint64_t word)
{
    struct box *box = &segment->boxes[number];
    box->kind = kind;
    box->length = length;
    box->part = word;
    box->sequence = number + 1;
}

static void assert_corrupt(const char *what)
{
    assert_fails(receive_now(left.peer, bytes, sizeof bytes), -EPROTO, what);
    assert_fails(send_now(left.peer, "", 1), -EPROTO, what);
    assert_int_equal(count_mappings("reltap-shm"), 0);
}

static void an_impossible_length_is_an_error(void **state)
{
    static const struct {
        uint32_t kind;
        uint64_t length, word;
    } boxes[] = {
        {BOX_INLINE, BOX_BYTES + 1, 0},
        {BOX_INLINE, UINT64_MAX, 0},
        {BOX_PART, 100, 101},
        {BOX_PART, 100, 0},
        {BOX_PART, MIB, RING_BYTES + 1},
        {BOX_PART, MIB, UINT64_MAX},
        {BOX_PART, UINT64_MAX, 100},
        {BOX_OFFER, UINT64_MAX, 4096},
    };
    for (size_t i = 0; i < sizeof boxes / sizeof *boxes; i++) {
        open_loop(NULL);
        put_box(0, boxes[i].kind, boxes[i].length, boxes[i].word);
        assert_corrupt("corrupt length");
        side_close(&left);
    }
}

static void a_length_that_changes_within_a_message_is_an_error(void **state)
{
    put_box(0, BOX_PART, 1000, 500);
    put_box(1, BOX_PART, 100, 50);
    assert_corrupt("corrupt length");
}

static void a_part_that_runs_off_the_ring_is_an_error(void **state)
{
    put_box(0, BOX_PART, MIB, RING_BYTES - LINE);
    put_box(1, BOX_PART, MIB, LINE + 1);
    assert_corrupt("corrupt length");
}

static void an_unknown_kind_is_an_error(void **state)
{
    put_box(0, 99, 1, 0);
    assert_corrupt("corrupt box");
}

static void a_wrong_sequence_number_is_an_error(void **state)
{
    segment->boxes[0].sequence = 7;
    assert_corrupt("corrupt sequence number");
}

static void taking_more_than_was_sent_is_an_error(void **state)
{
    segment->taken = 1000;
    assert_fails(send_now(left.peer, bytes, sizeof bytes), -EPROTO, "corrupt counter");
}

static void an_offer_of_a_wild_address_is_refused(void **state)
{
    reltap_transfer send;
    char *sent = new_message(sizeof bytes, 1);
    start_send(left.peer, sent, sizeof bytes, &send);
    assert_int_equal(segment->boxes[0].kind, BOX_OFFER);
    segment->boxes[0].address = UINT64_MAX - 100;
    assert_ok(receive_now(left.peer, bytes, sizeof bytes));
    assert_ok(finish(&send));
    assert_message(bytes, sizeof bytes, 1);
    free(sent);
}

static void the_stated_memory_is_that_of_a_segment(void **state)
{
    assert_in_range(side_statistics(&left).peer_bytes, sizeof *segment, sizeof *segment + KIB);
}

#define LOOPED(test) cmocka_unit_test_setup_teardown(test, open_loop, pair_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_impossible_length_is_an_error, pair_close),
        LOOPED(a_length_that_changes_within_a_message_is_an_error),
        LOOPED(a_part_that_runs_off_the_ring_is_an_error),
        LOOPED(an_unknown_kind_is_an_error),
        LOOPED(a_wrong_sequence_number_is_an_error),
        LOOPED(taking_more_than_was_sent_is_an_error),
        LOOPED(an_offer_of_a_wild_address_is_refused),
        LOOPED(the_stated_memory_is_that_of_a_segment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
