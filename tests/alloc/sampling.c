/* Subscriptions that sample, and the events by which a profiler follows mappings. */
#include "support/support.h"

#include <reltap/reltap.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 300000, SIZE = 100 };

struct heard {
    long allocations, frees, unfreed;
    reltap_event last;
};

static reltap_session *session;
static char *blocks[BLOCKS];

/* A block's first bytes say who has heard of it. */
static struct heard listeners[3];

static void on_block(const reltap_event *event, void *data)
{
    struct heard *heard = data;
    char *mark = (char *)event->address + (heard - listeners);
    if (event->type == RELTAP_EVENT_ALLOCATE) {
        heard->allocations++;
        heard->unfreed++;
        *mark = 1;
    } else {
        heard->frees++;
        heard->unfreed -= *mark;
    }
}

static void on_pages(const reltap_event *event, void *data)
{
    ((struct heard *)data)->last = *event;
}

static void listen_to(uint32_t events, size_t index, uint64_t sample_bytes)
{
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = events ? events : RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE,
        .callback = events ? on_pages : on_block,
        .data = &listeners[index],
        .sample_bytes = sample_bytes};
    assert_int_equal(reltap_subscribe(session, &options, NULL), 0);
}

static void churn(size_t size)
{
    for (size_t i = 0; i < 3; i++)
        listeners[i] = (struct heard){0};
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = calloc(1, size);
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

/* The margins are over six standard deviations. */
static void each_subscription_hears_its_own_share_and_the_frees_of_those(void **state)
{
    listen_to(0, 0, 100L * SIZE);
    churn(SIZE);
    assert_in_range(listeners[0].allocations, 2650, 3350);
    assert_int_equal(listeners[0].frees, listeners[0].allocations);
    assert_int_equal(listeners[0].unfreed, 0);
    listen_to(0, 1, 10L * SIZE);
    listen_to(0, 2, 0);
    churn(SIZE);
    assert_in_range(listeners[0].allocations, 2650, 3350);
    assert_in_range(listeners[1].allocations, 29000, 31000);
    assert_int_equal(listeners[2].allocations, BLOCKS);
    assert_int_equal(listeners[2].frees, BLOCKS);
    assert_int_equal(listeners[0].unfreed | listeners[1].unfreed, 0);
}

static void every_large_block_is_heard_however_many_are_live(void **state)
{
    listen_to(0, 0, SIZE);
    churn(SIZE);
    assert_int_equal(listeners[0].allocations, BLOCKS);
    assert_int_equal(listeners[0].frees, BLOCKS);
}

static void the_allocators_mappings_are_flagged_and_mprotect_is_heard(void **state)
{
    const reltap_event *last = &listeners[1].last;
    listen_to(0, 0, 1 << 30);
    listen_to(RELTAP_EVENT_MAP | RELTAP_EVENT_PROTECT, 1, 0);
    void *block = calloc(1, 64 << 20);
    assert_true(last->flags & RELTAP_FLAG_FOR_HEAP);
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_false(last->flags & RELTAP_FLAG_FOR_HEAP);
    assert_int_equal(mprotect((char *)page + 1, 1, PROT_READ), -1);
    assert_int_equal(last->type, RELTAP_EVENT_MAP);
    assert_int_equal(mprotect(page, 1, PROT_READ), 0);
    assert_string_equal(reltap_event_name(last->type), "protect");
    assert_ptr_equal(last->address, page);
    assert_int_equal(last->length, getpagesize());
    assert_int_equal(last->protection, PROT_READ);
    free(block);
}

static int open_session(void **state)
{
    return reltap_open(NULL, &session);
}

static int close_session(void **state)
{
    return reltap_close(session);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_subscription_hears_its_own_share_and_the_frees_of_those),
        TEST(every_large_block_is_heard_however_many_are_live),
        TEST(the_allocators_mappings_are_flagged_and_mprotect_is_heard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
