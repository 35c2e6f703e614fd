/* Subscriptions that feed a backlog, with no callback of the user's. */
#include "harness/listener.h"

#include <poll.h>

static reltap_backlog *backlog;

static bool is_readable(void)
{
    return poll(&(struct pollfd){reltap_backlog_descriptor(backlog), POLLIN, 0}, 1, 0) == 1;
}

static void add_up(void *address, uint64_t length, void *bytes)
{
    *(uint64_t *)bytes += length;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void a_watched_release_wakes_the_descriptor(void)
{
    bool ended = false;
    reltap_subscription *subscription;
    assert_ok(reltap_backlog_open(&backlog));
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED,
                                              .data = &ended,
                                              .on_end = set_flag,
                                              .backlog = backlog};
    assert_ok(reltap_subscribe(session(), &options, &subscription));
    char *watched = map_pages(2), *other = map_pages(1);
    assert_ok(reltap_watch(subscription, watched, 2 * page));
    assert_int_equal(munmap(other, page), 0);
    assert_false(is_readable());
    assert_int_equal(munmap(watched, 2 * page), 0);
    assert_true(is_readable());
    assert_int_equal(reltap_backlog_overlaps(backlog, watched, 1), 1);

    uint64_t bytes = 0;
    assert_ok(reltap_backlog_drain(backlog, add_up, &bytes));
    assert_int_equal(bytes, 2 * page);
    assert_false(is_readable());
    close_session();
    assert_true(ended);
}

static void ignore(const reltap_event *event, void *data)
{
}

static void a_backlog_takes_no_callback_and_no_other_events(void)
{
    assert_ok(reltap_backlog_open(&backlog));
    reltap_subscribe_options options = {.size = sizeof options, .backlog = backlog};
    options.callback = ignore;
    assert_fails(reltap_subscribe(session(), &options, NULL), EINVAL, "in place of the callback");
    options.callback = NULL;
    options.events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_MAP;
    assert_fails(reltap_subscribe(session(), &options, NULL), EINVAL, "releases only");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_watched_release_wakes_the_descriptor),
        isolated(a_backlog_takes_no_callback_and_no_other_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
