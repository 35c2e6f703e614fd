/* The choice between a single copy and the ring, on machines that are described by two speeds. */
#include "support/support.h"
#include "transports/shm/timings.h"

enum { MESSAGES = 1024, LENGTH = 1 << 20, FAST_NS = 50000, SLOW_NS = 100000 };

/* Returns how many messages went by the ring. Every seventh is held up for a whole time slice. */
static unsigned count_shared(struct timings *timings, uint64_t length, uint64_t single_ns,
                             uint64_t shared_ns)
{
    unsigned shared = 0;
    for (unsigned i = 0; i < MESSAGES; i++) {
        enum copy_way way = timings_choose(timings, length);
        uint64_t ns = (way == WAY_SHARED ? shared_ns : single_ns) + (i % 7 ? 0 : 4000000);
        timings_add(timings, length, way, ns);
        shared += way == WAY_SHARED;
    }
    return shared;
}

static void the_faster_way_takes_nearly_all(void **state)
{
    assert_true(count_shared(&(struct timings){0}, LENGTH, FAST_NS, SLOW_NS) < MESSAGES / 50);
    assert_true(count_shared(&(struct timings){0}, LENGTH, SLOW_NS, FAST_NS) > MESSAGES * 49 / 50);
}

static void each_size_has_its_own_choice(void **state)
{
    struct timings timings = {0};
    assert_true(count_shared(&timings, LENGTH, SLOW_NS, FAST_NS) > MESSAGES * 49 / 50);
    assert_true(count_shared(&timings, TIMED_FROM, FAST_NS, SLOW_NS) < MESSAGES / 50);
}

static void the_choice_follows_a_change(void **state)
{
    struct timings timings = {0};
    count_shared(&timings, LENGTH, FAST_NS, SLOW_NS);
    assert_true(count_shared(&timings, LENGTH, SLOW_NS, FAST_NS) > MESSAGES * 9 / 10);
    assert_true(count_shared(&timings, LENGTH, FAST_NS, SLOW_NS) < MESSAGES / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_faster_way_takes_nearly_all),
        cmocka_unit_test(each_size_has_its_own_choice),
        cmocka_unit_test(the_choice_follows_a_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
