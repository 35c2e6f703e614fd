/* The block that is read from outside the process describes what is in place. */
#include "harness/listener.h"

#include <reltap/debug.h>

static const reltap_debug_block *block;

static const reltap_debug_subscription *subscription_with(reltap_event_fn callback)
{
    const reltap_debug_subscription *entry = block->subscriptions;
    while (entry && !(entry->events && entry->callback == callback))
        entry = entry->next;
    return entry;
}

static uint32_t depth_seen;

static void look_at_own_thread(const reltap_event *event, void *data)
{
    for (const reltap_debug_thread *thread = block->threads; thread; thread = thread->next)
        if (thread->tid == (pid_t)syscall(SYS_gettid))
            depth_seen = thread->inside[subscription_with(look_at_own_thread)->index];
}

static void it_lists_subscriptions_and_who_is_inside_them(void)
{
    reltap_session *named;
    reltap_subscription *subscription;
    const reltap_session_options naming = {.size = sizeof naming, .name = "a runtime"};
    const reltap_subscribe_options options = {sizeof options,           RELTAP_EVENT_RELEASE,
                                              RELTAP_SUBSCRIBE_WATCHED, 9,
                                              look_at_own_thread,       NULL};
    assert_ok(reltap_open(&naming, &named));
    assert_ok(reltap_subscribe(named, &options, &subscription));
    char *address = map_pages(1);
    assert_ok(reltap_watch(subscription, address, page));
    assert_int_equal(block->size, sizeof *block);
    assert_int_equal(block->version, RELTAP_DEBUG_VERSION);
    const reltap_debug_subscription *entry = subscription_with(look_at_own_thread);
    assert_non_null(entry);
    assert_string_equal(entry->owner, "a runtime");
    assert_int_equal(entry->flags, RELTAP_SUBSCRIBE_WATCHED);
    assert_int_equal(entry->priority, 9);
    assert_int_equal(entry->watches, 1);
    munmap(address, page);
    assert_int_equal(depth_seen, 1);
    assert_int_equal(coverage_of(subscription).ways, block->coverage->ways);
    assert_int_equal(block->statistics->relocations, statistics().relocations);
    assert_ok(reltap_close(named));
    assert_null(subscription_with(look_at_own_thread));
}

static pid_t one(void)
{
    return 1;
}

static void it_lists_a_hook_with_its_stub_and_original(void)
{
    void *original = find(RTLD_DEFAULT, "getppid");
    reltap_hook *hook = hook_typed("getppid", one, 0);
    assert_int_equal(getppid(), 1);
    const reltap_debug_route *route = block->routes;
    while (route && !(route->hooks && strcmp(route->symbol, "getppid") == 0))
        route = route->next;
    assert_non_null(route);
    assert_ptr_equal(route->original, original);
    assert_ptr_equal(route->hooks->function, one);
    assert_null(route->hooks->next);
    assert_int_equal(((pid_t(*)(void))route->stub)(), 1);
    assert_ok(reltap_remove_hook(hook));
    assert_null(route->hooks);
}

static uint64_t active_sites(void)
{
    uint64_t count = 0;
    for (const reltap_debug_site *site = block->sites; site; site = site->next)
        count += site->active && site->length > 2; /* a short jump only leads to a site's jump */
    return count;
}

static void it_lists_the_sites(void)
{
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    assert_int_equal(active_sites(), statistics().sites);
    bool in_libc = false;
    for (const reltap_debug_site *site = block->sites; site; site = site->next)
        in_libc |= site->number == SYS_munmap && strcmp(file_at(site->address), "libc.so.6") == 0;
    assert_true(in_libc);
    close_session();
    assert_int_equal(active_sites(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(it_lists_subscriptions_and_who_is_inside_them),
        isolated(it_lists_a_hook_with_its_stub_and_original),
        isolated(it_lists_the_sites),
    };
    block = find(RTLD_DEFAULT, "reltap_debug");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
