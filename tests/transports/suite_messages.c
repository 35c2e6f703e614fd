/* Messages between two endpoints of one process. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "suite.h"

static void every_size_arrives_whole(void **state)
{
    for (size_t length = 0; length <= 130; length++)
        pass_message(&left, &right, length, length);
    for (size_t power = 256; power <= MIB; power *= 2)
        for (size_t length = power - 1; length <= power + 1; length++)
            pass_message(&right, &left, length, length);
}

static void an_empty_message_needs_no_buffer(void **state)
{
    assert_ok(send_now(left.peer, NULL, 0));
    assert_ok(receive_now(right.peer, NULL, 0));
}

static void progress_counts_the_transfers_that_it_ends(void **state)
{
    char bytes[3];
    reltap_transfer receives[3];
    for (int i = 0; i < 3; i++)
        start_receive(right.peer, bytes + i, 1, &receives[i]);
    assert_int_equal(reltap_progress(right.endpoint), 0);
    reltap_transfer sends[3];
    for (int i = 0; i < 3; i++)
        start_send(left.peer, "x", 1, &sends[i]);
    int ended = 0;
    while (receives[2].status == RELTAP_PENDING) {
        assert_ok(reltap_progress(left.endpoint));
        ended += reltap_progress(right.endpoint);
    }
    assert_int_equal(ended, 3);
}

enum { QUEUED = 600 };

static size_t length_of(unsigned index)
{
    return index % 97 == 96 ? 70 * KIB + index : index * index % (index % 3 ? 60 : 12000);
}

static void queued_messages_keep_their_order_both_ways_at_once(void **state)
{
    static struct {
        char *sent, *received;
        reltap_transfer send, receive;
    } all[2 * QUEUED];
    reltap_peer *peers[] = {left.peer, right.peer};
    for (unsigned i = 0; i < 2 * QUEUED; i++) {
        all[i].sent = new_message(length_of(i), i);
        start_send(peers[i % 2], all[i].sent, length_of(i), &all[i].send);
    }
    for (unsigned i = 0; i < 2 * QUEUED; i++) {
        all[i].received = new_message(length_of(i) + i % 5, 0);
        start_receive(peers[!(i % 2)], all[i].received, length_of(i) + i % 5, &all[i].receive);
    }
    for (unsigned i = 0; i < 2 * QUEUED; i++) {
        assert_ok(finish(&all[i].receive));
        assert_ok(finish(&all[i].send));
        assert_int_equal(all[i].receive.length, length_of(i));
        assert_message(all[i].received, length_of(i), i);
        free(all[i].sent);
        free(all[i].received);
    }
}

static void a_sender_is_held_back_until_the_receiver_takes_its_messages(void **state)
{
    static reltap_transfer sends[QUEUED];
    static unsigned numbers[QUEUED];
    for (unsigned i = 0; i < QUEUED; i++) {
        numbers[i] = i;
        start_send(left.peer, &numbers[i], sizeof *numbers, &sends[i]);
    }
    assert_ok(finish(&sends[0]));
    progress_for(0.05);
    assert_int_equal(sends[QUEUED / 2].status, RELTAP_PENDING);
    pass_message(&right, &left, 100 * KIB, 1); /* the other direction is free */
    for (unsigned i = 0, number; i < QUEUED; i++) {
        assert_ok(receive_now(right.peer, &number, sizeof number));
        assert_int_equal(number, i);
    }
    assert_ok(finish(&sends[QUEUED - 1]));
}

static void pass_cut(size_t length, size_t capacity)
{
    char *sent = new_message(length, 1), *received = calloc(length, 1);
    reltap_transfer send, receive;
    start_send(left.peer, sent, length, &send);
    start_receive(right.peer, received, capacity, &receive);
    assert_fails(finish(&receive), -EMSGSIZE, "was cut");
    assert_ok(finish(&send));
    assert_int_equal(receive.length, length);
    assert_message(received, capacity, 1);
    for (size_t i = capacity; i < length; i++)
        if (received[i])
            fail_msg("byte %zu, beyond a buffer of %zu, was written", i, capacity);
    free(sent);
    free(received);
}

static void a_short_buffer_gets_the_start_and_harms_nothing(void **state)
{
    static const size_t lengths[] = {2, 40, 3000, 15000, 400 * KIB};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        pass_cut(lengths[i], 0);
        pass_cut(lengths[i], lengths[i] / 2);
        pass_cut(lengths[i], lengths[i] - 1);
        pass_message(&left, &right, lengths[i], 2);
    }
}

static char *map_at(char *address, size_t length)
{
    char *pages = mmap(address, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0), -1, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

static void pass_between(char *sent, char *received, size_t length, unsigned seed)
{
    reltap_transfer send;
    fill(sent, length, seed);
    start_send(left.peer, sent, length, &send);
    assert_ok(receive_now(right.peer, received, length));
    assert_ok(finish(&send));
    assert_message(received, length, seed);
}

/* Where a transport caches by address, a stale entry would move the old pages. */
static void buffers_may_be_freed_and_reallocated_between_sends(void **state)
{
    enum { LENGTH = 256 * KIB, ROUNDS = 8 };
    reltap_endpoint_statistics before = side_statistics(&left);
    char *pages = NULL;
    for (unsigned round = 0; round < ROUNDS; round++) {
        pages = map_at(pages, 2 * LENGTH);
        pass_between(pages, pages + LENGTH, LENGTH, round);
        pass_between(pages, pages + LENGTH, LENGTH, round + ROUNDS);
        munmap(pages, 2 * LENGTH);
    }
    reltap_endpoint_statistics after = side_statistics(&left);
    if (configured("verbs")) {
        assert_int_equal(after.cache_misses - before.cache_misses, ROUNDS);
        assert_int_equal(after.cache_hits - before.cache_hits, ROUNDS);
    }
    /* A block this large is always mapped by itself, and unmapped from inside free. */
    for (unsigned round = 0; round < ROUNDS; round++) {
        char *block = malloc(40 * MIB);
        assert_non_null(block);
        pass_between(block, block + MIB, LENGTH, round);
        free(block);
    }
}

static void a_read_only_buffer_can_be_sent(void **state)
{
    enum { LENGTH = 256 * KIB };
    char *pages = map_at(NULL, LENGTH);
    fill(pages, LENGTH, 7);
    assert_int_equal(mprotect(pages, LENGTH, PROT_READ), 0);
    pass_bytes(&left, &right, pages, LENGTH, 7);
    munmap(pages, LENGTH);
}

static void pass_without_pinning(const char *bytes, size_t length, unsigned seed)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){1, usual.rlim_max}), 0);
    pass_bytes(&left, &right, bytes, length, seed);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &usual), 0);
}

static void buffers_that_cannot_be_registered_still_travel(void **state)
{
    enum { LENGTH = 300 * KIB };
    char *registered = map_at(NULL, LENGTH), *fresh = map_at(NULL, LENGTH);
    pass_between(registered, fresh, LENGTH, 2);
    uint64_t copied = side_statistics(&right).copied_bytes;
    pass_without_pinning(registered, LENGTH, 2); /* only the receiver fails */
    pass_without_pinning(fresh, LENGTH, 2);
    assert_int_equal(side_statistics(&right).copied_bytes - copied, 2 * LENGTH);
    munmap(registered, LENGTH);
    munmap(fresh, LENGTH);
}

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

#define FOUR_GIB (UINT64_C(4) << 30)
enum { TILE = 4 * MIB };

/* One tile, seen over and over for 4 GiB, and then one of its own. */
static char *map_tiles(void)
{
    int fd = memfd_create("tiles", 0);
    assert_int_equal(ftruncate(fd, 2 * TILE), 0);
    char *tiles = mmap(NULL, FOUR_GIB + TILE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(tiles != MAP_FAILED);
    for (uint64_t at = 0; at <= FOUR_GIB; at += TILE)
        assert_ptr_equal(mmap(tiles + at, TILE, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, at < FOUR_GIB ? 0 : TILE),
                         tiles + at);
    close(fd);
    return tiles;
}

static void a_message_may_exceed_4_gib(void **state)
{
#if defined __SANITIZE_THREAD__ || __has_feature(thread_sanitizer)
    skip_because("ThreadSanitizer's shadow of 8 GiB of buffers would not fit in memory");
#endif
    if (configured("verbs"))
        skip_because("the VM is too slow for 4 GiB over verbs");
    char *sent = map_tiles(), *received = map_tiles();
    fill(sent, TILE, 1);
    fill(sent + FOUR_GIB, TILE, 2);
    reltap_transfer send, receive;
    start_send(left.peer, sent, FOUR_GIB + 5000, &send);
    start_receive(right.peer, received, FOUR_GIB + TILE, &receive);
    assert_ok(finish(&receive));
    assert_ok(finish(&send));
    assert_int_equal(receive.length, FOUR_GIB + 5000);
    assert_message(received, TILE, 1);
    assert_message(received + FOUR_GIB, 5000, 2);
    assert_int_equal(received[FOUR_GIB + 5000], 0);
    munmap(sent, FOUR_GIB + TILE);
    munmap(received, FOUR_GIB + TILE);
}

int test_messages(void)
{
    const struct CMUnitTest messages[] = {
        cmocka_unit_test(every_size_arrives_whole),
        cmocka_unit_test(an_empty_message_needs_no_buffer),
        cmocka_unit_test(progress_counts_the_transfers_that_it_ends),
        cmocka_unit_test(queued_messages_keep_their_order_both_ways_at_once),
        cmocka_unit_test(a_sender_is_held_back_until_the_receiver_takes_its_messages),
        cmocka_unit_test(a_short_buffer_gets_the_start_and_harms_nothing),
        cmocka_unit_test(buffers_may_be_freed_and_reallocated_between_sends),
        cmocka_unit_test(a_read_only_buffer_can_be_sent),
        cmocka_unit_test(a_message_may_exceed_4_gib),
    };
    const struct CMUnitTest registering[] = {
        PAIRED(buffers_that_cannot_be_registered_still_travel),
    };
    int failures = cmocka_run_group_tests(messages, pair_open, pair_close);
    return failures + (configured("verbs") ? cmocka_run_group_tests(registering, NULL, NULL) : 0);
}
