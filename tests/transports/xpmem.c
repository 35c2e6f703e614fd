/* The shm transport's single copy through XPMEM. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "harness.h"

enum { LARGE = 256 * KIB, WINDOW = 16 * MIB };

static char *map_pages(char *address, size_t length)
{
    char *pages =
        mmap(address, length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

static void large_messages_come_through_cached_attachments(void **state)
{
    require_xpmem();
    pid_t child = spawn_connected(&left, echo);
    for (unsigned i = 0; i < 10; i++)
        assert_echoes(left.peer, LARGE, i);
    reltap_endpoint_statistics statistics = side_statistics(&left);
    assert_int_equal(statistics.xpmem_bytes, 10 * LARGE);
    assert_int_equal(statistics.vm_read_bytes + statistics.copied_bytes, 0);
    assert_in_range(statistics.cache_misses, 1, 2);
    assert_true(statistics.cache_hits >= 9);
    side_close(&left);
    assert_int_equal(reap(child), 0);
    assert_int_equal(count_mappings("/dev/xpmem"), 0);
}

enum { REMAPS = 10, SPREAD = 40 };

static void send_from_remapped_pages(struct side *side)
{
    char *pages = NULL;
    for (unsigned i = 0; i < REMAPS; i++) {
        pages = map_pages(pages, LARGE);
        fill(pages, LARGE, i);
        assert_ok(send_now(side->peer, pages, LARGE));
    }
}

/* Each message straddles two windows. */
static void send_from_far_apart(struct side *side)
{
    char *pages = map_pages(NULL, (size_t)(SPREAD + 2) * WINDOW);
    char *edge = pages + 2 * WINDOW - (uintptr_t)pages % WINDOW;
    for (unsigned i = 0; i < SPREAD; i++, edge += WINDOW) {
        fill(edge - 1001, LARGE, i);
        assert_ok(send_now(side->peer, edge - 1001, LARGE));
    }
}

static void receive_through_xpmem(void (*sender)(struct side *), unsigned count)
{
    static char received[LARGE];
    pid_t child = spawn_connected(&left, sender);
    for (unsigned i = 0; i < count; i++) {
        assert_ok(receive_now(left.peer, received, LARGE));
        assert_message(received, LARGE, i);
        assert_true(count_mappings("/dev/xpmem") <= 16);
    }
    assert_int_equal(side_statistics(&left).xpmem_bytes, count * LARGE);
    assert_int_equal(reap(child), 0);
}

static void an_attachment_shows_what_is_mapped_there_now(void **state)
{
    require_xpmem();
    receive_through_xpmem(send_from_remapped_pages, REMAPS);
    assert_true(side_statistics(&left).cache_hits >= REMAPS - 1);
}

static void attachments_are_bounded(void **state)
{
    require_xpmem();
    receive_through_xpmem(send_from_far_apart, SPREAD);
}

static void offer_twice_and_die(struct side *side)
{
    static char bytes[LARGE];
    reltap_transfer send;
    fill(bytes, LARGE, 1);
    assert_ok(send_now(side->peer, bytes, LARGE));
    start_send(side->peer, bytes, LARGE, &send);
    raise(SIGKILL);
}

static void reading_a_dead_peers_attachment_raises_no_signal(void **state)
{
    static char received[LARGE];
    require_xpmem();
    pid_t child = spawn_connected(&left, offer_twice_and_die);
    assert_ok(receive_now(left.peer, received, LARGE));
    assert_int_equal(reap(child), 128 + SIGKILL);
    uint64_t hits = side_statistics(&left).cache_hits;
    assert_fails(receive_now(left.peer, received, LARGE), -ECONNRESET, "the peer is gone");
    assert_true(side_statistics(&left).cache_hits > hits); /* so it did try */
}

static void a_process_that_is_not_dumpable_exports_nothing(void **state)
{
    require_xpmem();
    prctl(PR_SET_DUMPABLE, 0);
    side_open(&right);
    prctl(PR_SET_DUMPABLE, 1);
    side_connect(&left, right.address);
    side_connect(&right, left.address);
    pass_message(&right, &left, LARGE, 1);
    assert_int_equal(side_statistics(&left).xpmem_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALONE(large_messages_come_through_cached_attachments),
        ALONE(an_attachment_shows_what_is_mapped_there_now),
        ALONE(attachments_are_bounded),
        ALONE(reading_a_dead_peers_attachment_raises_no_signal),
        ALONE(a_process_that_is_not_dumpable_exports_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
