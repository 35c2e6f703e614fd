/* Bad arguments, and structs from older and newer headers. */
#include "harness/listener.h"

static void ignore(const reltap_event *event, void *data)
{
}

static const reltap_subscribe_options good = {sizeof good, RELTAP_EVENT_RELEASE, 0, 0, ignore,
                                              NULL};

static void null_handles_and_outputs_are_refused(void)
{
    reltap_subscription *subscription = listen_to_watched()->subscription;
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_fails(reltap_open(NULL, NULL), EINVAL, "");
    assert_fails(reltap_subscribe(NULL, &good, NULL), EINVAL, "");
    assert_fails(reltap_subscribe(session(), NULL, NULL), EINVAL, "");
    assert_ok(reltap_unsubscribe(NULL));
    assert_fails(reltap_watch(NULL, &page, 1), EINVAL, "");
    assert_fails(reltap_unwatch(NULL, &page, 1), EINVAL, "");
    assert_fails(reltap_get_coverage(NULL, &coverage), EINVAL, "");
    assert_fails(reltap_get_coverage(subscription, NULL), EINVAL, "");
    assert_fails(reltap_get_statistics(session(), NULL), EINVAL, "");
    assert_fails(reltap_find_object(&page, NULL), EINVAL, "");
    assert_fails(reltap_add_hook(session(), NULL, NULL), EINVAL, "");
    assert_fails(reltap_add_signature_hook(session(), NULL, NULL), EINVAL, "");
    assert_ok(reltap_remove_hook(NULL));
    assert_ok(reltap_withdraw_alignment(NULL));
    assert_ok(reltap_close(NULL));
}

static void a_bad_subscription_is_refused_and_changes_nothing(void)
{
    reltap_subscribe_options bad[] = {good, good, good, good, good};
    static const char *const words[] = {"callback", "event", "event", "flag", "size"};
    bad[0].callback = NULL;
    bad[1].events = 0;
    bad[2].events = 1U << 30;
    bad[3].flags = 1U << 30;
    bad[4].size = 0;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(reltap_subscribe(session(), &bad[i], NULL), EINVAL, words[i]);
    assert_int_equal(statistics().subscriptions + statistics().relocations, 0);
}

static void a_bad_watch_is_refused(void)
{
    reltap_subscription *watcher = listen_to_watched()->subscription;
    assert_fails(reltap_watch(listen_to_releases()->subscription, &page, 1), EINVAL, "watch");
    assert_fails(reltap_watch(watcher, &page, UINT64_MAX), EINVAL, "");
    assert_fails(reltap_watch(watcher, &page, 0), EINVAL, "");
    assert_int_equal(statistics().watches, 0);
}

static void an_unknown_source_is_named(void)
{
    reltap_session *opened = NULL;
    const reltap_session_options options = {.size = sizeof options, .sources = "reloc,sight"};
    assert_fails(reltap_open(&options, &opened), EINVAL, "sight");
    setenv("RELTAP_SOURCES", "colonel", 1);
    assert_fails(reltap_open(NULL, &opened), EINVAL, "colonel");
    assert_contains(reltap_error(), "RELTAP_SOURCES");
    assert_null(opened);
}

static void a_longer_input_works_only_if_the_rest_is_zero(void)
{
    struct {
        reltap_subscribe_options known;
        uint64_t later;
    } options = {good, 0};
    options.known.size = sizeof options;
    assert_ok(reltap_subscribe(session(), &options.known, NULL));
    options.later = 1;
    assert_fails(reltap_subscribe(session(), &options.known, NULL), E2BIG, "");
}

static void a_shorter_input_is_not_read_past_its_end(void)
{
    const uint32_t size = offsetof(reltap_session_options, sources);
    char *edge = map_pages(2) + page;
    assert_int_equal(mprotect(edge, page, PROT_NONE), 0);
    memcpy(edge - size, &size, sizeof size);
    reltap_session *opened;
    assert_ok(reltap_open((reltap_session_options *)(edge - size), &opened));
}

static void an_output_is_filled_as_far_as_both_sides_know_it(void)
{
    listen_to_releases();
    struct {
        reltap_statistics known;
        uint64_t later;
    } output = {.known = {.size = sizeof output}, .later = 7};
    assert_ok(reltap_get_statistics(session(), &output.known));
    assert_int_equal(output.known.size, sizeof output.known);
    assert_int_equal(output.later, 7);
    output.known =
        (reltap_statistics){.size = offsetof(reltap_statistics, objects), .objects = 7777};
    assert_ok(reltap_get_statistics(session(), &output.known));
    assert_int_equal(output.known.size, offsetof(reltap_statistics, objects));
    assert_int_equal(output.known.subscriptions, 1);
    assert_int_equal(output.known.objects, 7777);
}

static void *fail_differently(void *unused)
{
    assert_string_equal(reltap_error(), "");
    assert_fails(reltap_sync(NULL), EINVAL, "");
    return NULL;
}

static void each_thread_has_its_own_error(void)
{
    reltap_session *opened;
    const reltap_session_options options = {.size = sizeof options, .sources = "mine"};
    assert_fails(reltap_open(&options, &opened), EINVAL, "mine");
    join(spawn(fail_differently, NULL));
    assert_contains(reltap_error(), "mine");
}

static void every_event_and_cause_has_a_name(void)
{
    assert_string_equal(reltap_event_name(RELTAP_EVENT_RELEASE), "release");
    assert_string_equal(reltap_cause_name(RELTAP_CAUSE_MUNMAP), "munmap");
    for (uint32_t type = 1; type <= RELTAP_EVENT_COVERAGE_LOST; type *= 2)
        assert_string_not_equal(reltap_event_name(type), "unknown");
    for (uint32_t cause = 1; cause <= RELTAP_CAUSE_FORK_CHILD; cause++)
        assert_string_not_equal(reltap_cause_name(cause), "unknown");
    assert_string_equal(reltap_event_name(0), "unknown");
    assert_string_equal(reltap_event_name(1U << 31), "unknown");
    assert_string_equal(reltap_cause_name(UINT32_MAX), "unknown");
    assert_int_equal(reltap_abi_version(), RELTAP_ABI_MAJOR << 16 | RELTAP_ABI_MINOR);
}

static void note_level(uint32_t level, const char *message, void *last)
{
    *(uint32_t *)last = level;
}

static void a_log_level_out_of_range_counts_as_the_nearest(void)
{
    uint32_t last = 0;
    reltap_session *logging;
    reltap_session_options options = {.size = sizeof options,
                                      .log = note_level,
                                      .log_data = &last,
                                      .log_level = RELTAP_LOG_DEBUG};
    assert_ok(reltap_open(&options, &logging));
    reltap_log(logging, 0, "too low");
    assert_int_equal(last, RELTAP_LOG_ERROR);
    reltap_log(logging, UINT32_MAX, "too high");
    assert_int_equal(last, RELTAP_LOG_DEBUG);
    assert_ok(reltap_close(logging));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(null_handles_and_outputs_are_refused),
        isolated(a_bad_subscription_is_refused_and_changes_nothing),
        isolated(a_bad_watch_is_refused),
        isolated(an_unknown_source_is_named),
        isolated(a_longer_input_works_only_if_the_rest_is_zero),
        isolated(a_shorter_input_is_not_read_past_its_end),
        isolated(an_output_is_filled_as_far_as_both_sides_know_it),
        isolated(each_thread_has_its_own_error),
        isolated(every_event_and_cause_has_a_name),
        isolated(a_log_level_out_of_range_counts_as_the_nearest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
