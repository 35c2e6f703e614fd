/* Sessions and subscriptions: their order, their ending, and what they show of themselves. */
#include "harness/listener.h"

static void release_a_page(void)
{
    assert_int_equal(munmap(map_pages(1), page), 0);
}

static void count(const reltap_event *event, void *counter)
{
    ++*(atomic_int *)counter;
}

static void subscribe_in(reltap_session *owner, int32_t priority, reltap_event_fn callback,
                         void *data)
{
    const reltap_subscribe_options options = {
        sizeof options, RELTAP_EVENT_RELEASE, 0, priority, callback, data};
    assert_ok(reltap_subscribe(owner, &options, NULL));
}

static void sessions_nest_and_close_in_any_order(void)
{
    reltap_session *sessions[3];
    atomic_int counts[3] = {0};
    for (int i = 0; i < 3; i++) {
        assert_ok(reltap_open(NULL, &sessions[i]));
        subscribe_in(sessions[i], 0, count, &counts[i]);
    }
    static const int order[] = {1, 0, 2};
    for (int closed = 0; closed < 3; closed++) {
        assert_ok(reltap_close(sessions[order[closed]]));
        counts[0] = counts[1] = counts[2] = 0;
        release_a_page();
        for (int i = 0; i < 3; i++)
            assert_int_equal(counts[order[i]], i > closed);
    }
    assert_int_equal(statistics().relocations + statistics().sites + statistics().subscriptions, 0);
}

static char calls[16];

static void sign(const reltap_event *event, void *letter)
{
    strncat(calls, letter, 1);
}

static void subscribers_are_called_by_priority_and_then_by_age(void)
{
    reltap_subscription *leaves_a_place = listen_to_releases()->subscription;
    subscribe_in(session(), 5, sign, (char[]){"c"});
    subscribe_in(session(), INT32_MAX, sign, (char[]){"e"});
    subscribe_in(session(), INT32_MIN, sign, (char[]){"a"});
    assert_ok(reltap_unsubscribe(leaves_a_place));
    subscribe_in(session(), 5, sign, (char[]){"d"});
    subscribe_in(session(), -5, sign, (char[]){"b"});
    *calls = '\0';
    release_a_page();
    assert_string_equal(calls, "abcde");
}

static void a_process_holds_64_subscriptions(void)
{
    atomic_int heard_by = 0;
    for (int i = 0; i < 63; i++)
        subscribe_in(session(), 0, count, &heard_by);
    reltap_subscription *last = subscribe(RELTAP_EVENT_RELEASE, 0, count, &heard_by);
    const reltap_subscribe_options more = {sizeof more, RELTAP_EVENT_RELEASE, 0, 0, count,
                                           &heard_by};
    assert_true(reltap_subscribe(session(), &more, NULL) < 0);
    assert_contains(reltap_error(), "64");
    heard_by = 0;
    release_a_page();
    assert_int_equal(heard_by, 64);
    assert_ok(reltap_unsubscribe(last));
    assert_ok(reltap_subscribe(session(), &more, NULL));
}

static atomic_int entered, may_leave, ended;
static char *trap;

static void stay_inside(const reltap_event *event, void *data)
{
    if (event->address != trap)
        return;
    entered = 1;
    await(&may_leave, 1);
    assert_false(ended);
}

static void *spring_trap(void *unused)
{
    munmap(trap, page);
    return NULL;
}

static void *end(void *subscription)
{
    assert_ok(subscription ? reltap_unsubscribe(subscription) : reltap_close(session()));
    ended = 1;
    return NULL;
}

static void assert_ending_waits(bool by_closing)
{
    trap = map_pages(1);
    reltap_subscription *subscription = subscribe(RELTAP_EVENT_RELEASE, 0, stay_inside, NULL);
    pthread_t inside = spawn(spring_trap, NULL);
    await(&entered, 1);
    pthread_t ender = spawn(end, by_closing ? NULL : subscription);
    linger();
    release_a_page(); /* is not held up meanwhile */
    may_leave = 1;
    join(inside);
    join(ender);
}

static void unsubscribing_waits_for_a_running_callback(void)
{
    assert_ending_waits(false);
}

static void closing_waits_for_a_running_callback(void)
{
    assert_ending_waits(true);
}

static void unsubscribing_does_not_wait_for_another_subscriber(void)
{
    trap = map_pages(1);
    reltap_subscription *other = listen_to_releases()->subscription;
    subscribe(RELTAP_EVENT_RELEASE, 0, stay_inside, NULL);
    pthread_t inside = spawn(spring_trap, NULL);
    await(&entered, 1);
    assert_ok(reltap_unsubscribe(other));
    may_leave = 1;
    join(inside);
}

static reltap_subscription *own;

static void call_back_in(const reltap_event *event, void *data)
{
    if (event->address != trap)
        return;
    const reltap_subscribe_options options = {sizeof options, RELTAP_EVENT_MAP, 0, 0, count, NULL};
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_fails(reltap_unsubscribe(own), EDEADLK, "callback");
    assert_fails(reltap_close(session()), EDEADLK, "callback");
    assert_fails(reltap_subscribe(session(), &options, NULL), EDEADLK, "callback");
    assert_fails(reltap_get_coverage(own, &coverage), EDEADLK, "callback");
    assert_fails(reltap_request_alignment(session(), 64, 64, NULL), EDEADLK, "callback");
    assert_int_equal(statistics().subscriptions, 1);
    assert_string_equal(file_at(event->caller), "test_monitor_sessions");
    entered++;
}

static void inside_a_callback_only_the_safe_calls_work(void)
{
    trap = map_pages(1);
    own = subscribe(RELTAP_EVENT_RELEASE, 0, call_back_in, NULL);
    assert_int_equal(munmap(trap, page), 0);
    assert_int_equal(entered, 1);
    assert_ok(reltap_unsubscribe(own));
}

static void no_subscriber_hears_the_self_test(void)
{
    struct listener *listener = listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_MAP, 0);
    coverage_of(listener->subscription);
    void *old_break = sbrk(0);
    listener->count = 0;
    assert_true(coverage_of(listener->subscription).ways & RELTAP_WAY_IMPORTED);
    assert_int_equal(listener->count, 0);
    assert_ptr_equal(sbrk(0), old_break);
}

static void no_sources_means_no_patches_and_no_coverage(void)
{
    setenv("RELTAP_SOURCES", "none", 1);
    struct listener *listener = listen_to_releases();
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_int_equal(coverage.sources | coverage.ways | coverage.cacheable, 0);
    assert_contains(coverage.reason, "none");
    release_a_page();
    assert_int_equal(listener->count, 0);
    const reltap_hook_options options = {
        .size = sizeof options, .symbol = "getpid", .function = release_a_page};
    assert_fails(reltap_add_hook(session(), &options, NULL), EPERM, "");
    assert_int_equal(statistics().relocations + statistics().sites, 0);
}

static reltap_coverage coverage_with(const char *sources)
{
    reltap_session *owner;
    reltap_subscription *subscription;
    atomic_int unused;
    const reltap_subscribe_options options = {
        sizeof options, RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, 0, count, &unused};
    assert_ok(reltap_open(
        &(reltap_session_options){.size = sizeof(reltap_session_options), .sources = sources},
        &owner));
    assert_ok(reltap_subscribe(owner, &options, &subscription));
    reltap_coverage coverage = coverage_of(subscription);
    assert_ok(reltap_close(owner));
    return coverage;
}

static void the_environment_overrides_the_sessions_sources(void)
{
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    close_session();
    assert_int_equal(coverage_with("reloc").sources, RELTAP_SOURCE_RELOC);
    assert_int_equal(coverage_with("Site").sources, RELTAP_SOURCE_RELOC | RELTAP_SOURCE_SITE);
    assert_int_equal(coverage_with("none").sources, 0);
    setenv("RELTAP_SOURCES", "RELOC, site", 1);
    assert_int_equal(coverage_with("none").sources, RELTAP_SOURCE_RELOC | RELTAP_SOURCE_SITE);
}

static void caching_on_reloc_alone_is_opt_in(void)
{
    reltap_coverage coverage = coverage_with("reloc");
    assert_false(coverage.cacheable);
    assert_contains(coverage.reason, "RELTAP_CACHE_ON_RELOC");
    setenv("RELTAP_CACHE_ON_RELOC", "1", 1);
    assert_true(coverage_with("reloc").cacheable);
}

static void statistics_count_subscriptions_and_deliveries(void)
{
    listen_to_releases();
    listen_to_releases();
    listen_to_watched();
    reltap_statistics before = statistics();
    assert_int_equal(before.subscriptions, 3);
    assert_true(before.objects > 0 && before.relocations > 0);
    trap = map_pages(1);
    join(spawn(spring_trap, NULL)); /* whose count must outlive it */
    assert_true(statistics().deliveries >= before.deliveries + 2);
    before = statistics();
    release_a_page();
    assert_int_equal(statistics().deliveries, before.deliveries + 2);
    assert_int_equal(statistics().gaps, 0);
}

static void the_library_is_silent(void)
{
    FILE *output = tmpfile();
    int real_error = dup(STDERR_FILENO);
    dup2(fileno(output), STDOUT_FILENO);
    dup2(fileno(output), STDERR_FILENO);
    coverage_with("reloc");
    coverage_with("all");
    reltap_subscribe(session(), NULL, NULL);
    fflush(NULL);
    dup2(real_error, STDERR_FILENO);
    assert_int_equal(lseek(fileno(output), 0, SEEK_END), 0);
    fclose(output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(sessions_nest_and_close_in_any_order),
        isolated(subscribers_are_called_by_priority_and_then_by_age),
        isolated(a_process_holds_64_subscriptions),
        isolated(unsubscribing_waits_for_a_running_callback),
        isolated(closing_waits_for_a_running_callback),
        isolated(unsubscribing_does_not_wait_for_another_subscriber),
        isolated(inside_a_callback_only_the_safe_calls_work),
        isolated(no_subscriber_hears_the_self_test),
        isolated(no_sources_means_no_patches_and_no_coverage),
        isolated(the_environment_overrides_the_sessions_sources),
        isolated(caching_on_reloc_alone_is_opt_in),
        isolated(statistics_count_subscriptions_and_deliveries),
        isolated(the_library_is_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
