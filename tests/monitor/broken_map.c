/* The self-test goes through the watch map. This program is linked with the library's own objects,
 * and stands between them and watch_map_read. */
#include "support/support.h"

#include <reltap/reltap.h>

static bool is_broken;

uint8_t real_read(uintptr_t start, uintptr_t last) __asm__("__real_watch_map_read");
uint8_t wrapped_read(uintptr_t start, uintptr_t last) __asm__("__wrap_watch_map_read");

uint8_t wrapped_read(uintptr_t start, uintptr_t last)
{
    return is_broken ? 0 : real_read(start, last);
}

static void ignore(const reltap_event *event, void *data)
{
}

static void ask_before_and_after_breaking(void *sources)
{
    const reltap_session_options chosen = {.size = sizeof chosen, .sources = sources};
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED,
                                              .callback = ignore};
    reltap_session *session;
    reltap_subscription *subscription;
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_int_equal(reltap_open(&chosen, &session), 0);
    assert_int_equal(reltap_subscribe(session, &options, &subscription), 0);
    assert_int_equal(reltap_get_coverage(subscription, &coverage), 0);
    assert_true(coverage.ways & RELTAP_WAY_IMPORTED);
    is_broken = true;
    assert_int_equal(reltap_get_coverage(subscription, &coverage), 0);
    assert_int_equal(coverage.ways, 0);
    assert_false(coverage.cacheable);
}

static void no_source_passes_the_self_test_if_the_map_shows_nothing(void **state)
{
    static char settings[][8] = {"auto", "all", "reloc"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        in_child(ask_before_and_after_breaking, settings[i], 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_source_passes_the_self_test_if_the_map_shows_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
