#include "listener.h"

#include <reltap/debug.h>

#include <sys/auxv.h>

void check_result(int result, int expected, const char *words, const char *call, const char *file,
                  int line)
{
    const char *message = reltap_error();
    if (result == expected && (expected == 0 || (*message && strcasestr(message, words))))
        return;
    fprintf(stderr, "%s gave %d (\"%s\"), not %d (\"%s\")\n", call, result, message, expected,
            words);
    _fail(file, line);
}

static reltap_session *own_session;

reltap_session *session(void)
{
    if (!own_session)
        assert_ok(reltap_open(NULL, &own_session));
    return own_session;
}

void close_session(void)
{
    assert_ok(reltap_close(own_session));
    own_session = NULL;
}

reltap_subscription *subscribe(uint32_t events, uint32_t flags, reltap_event_fn callback,
                               void *data)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = events,
                                              .flags = flags,
                                              .callback = callback,
                                              .data = data};
    reltap_subscription *subscription = NULL;
    assert_ok(reltap_subscribe(session(), &options, &subscription));
    return subscription;
}

reltap_hook *add_hook(reltap_hook_options options)
{
    reltap_hook *hook = NULL;
    options.size = sizeof options;
    assert_ok(reltap_add_hook(session(), &options, &hook));
    return hook;
}

reltap_hook *hook_typed(const char *symbol, void *function, uint32_t words)
{
    return add_hook((reltap_hook_options){
        .symbol = symbol, .function = (reltap_function)function, .words = words});
}

reltap_hook *hook_signature(const char *signature, reltap_call_fn before, reltap_call_fn after)
{
    const reltap_signature_options options = {
        .size = sizeof options, .signature = signature, .before = before, .after = after};
    reltap_hook *hook = NULL;
    assert_ok(reltap_add_signature_hook(session(), &options, &hook));
    return hook;
}

reltap_coverage coverage_of(reltap_subscription *subscription)
{
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_ok(reltap_get_coverage(subscription, &coverage));
    return coverage;
}

reltap_statistics statistics(void)
{
    reltap_statistics result = {.size = sizeof result};
    assert_ok(reltap_get_statistics(session(), &result));
    return result;
}

reltap_object object_at(const void *address)
{
    reltap_object object = {.size = sizeof object};
    assert_ok(reltap_find_object(address, &object));
    return object;
}

const char *file_at(const void *address)
{
    return basename(object_at(address).path);
}

void need_source(reltap_subscription *subscription, uint32_t source)
{
    reltap_coverage coverage = coverage_of(subscription);
    if (!(coverage.sources & source))
        give_up("%s", coverage.reason);
}

static void write_down(const reltap_event *event, void *data)
{
    struct listener *listener = data;
    size_t index = listener->count++;
    if (index >= LISTENER_CAPACITY)
        abort();
    listener->events[index] = *event;
}

struct listener *listen_to(uint32_t events, uint32_t flags)
{
    struct listener *listener = (struct listener *)map_bytes(sizeof *listener);
    listener->subscription = subscribe(events, flags, write_down, listener);
    return listener;
}

struct listener *listen_to_releases(void)
{
    return listen_to(RELTAP_EVENT_RELEASE, 0);
}

struct listener *listen_to_watched(void)
{
    return listen_to(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED);
}

char *watched_pages(const struct listener *listener, size_t count)
{
    char *pages = map_pages(count);
    assert_ok(reltap_watch(listener->subscription, pages, count * page));
    return pages;
}

static bool concerns(const reltap_event *event, uint32_t type, const void *address)
{
    /* An old glibc's loader has a hole between its segments, where other objects may lie. */
    if (type == RELTAP_EVENT_LOAD && (uintptr_t)event->address == getauxval(AT_BASE)) {
        reltap_object object = {.size = sizeof object};
        if (reltap_find_object(address, &object) != 0 || object.address != event->address)
            return false;
    }
    return event->type == type &&
           (event->address == address || holds(event->address, event->length, address));
}

size_t heard(const struct listener *listener, uint32_t type, const void *address)
{
    size_t count = 0;
    for (size_t i = 0; i < listener->count; i++)
        count += concerns(&listener->events[i], type, address);
    return count;
}

size_t releases_of(const struct listener *listener, const void *address)
{
    return heard(listener, RELTAP_EVENT_RELEASE, address);
}

reltap_event only_event(const struct listener *listener, uint32_t type, const void *address)
{
    assert_int_equal(heard(listener, type, address), 1);
    const reltap_event *event = listener->events;
    while (!concerns(event, type, address))
        event++;
    assert_int_equal(event->size, sizeof *event);
    return *event;
}

bool hears_large_free(struct listener *listener)
{
    char *block = malloc(LARGE_BLOCK);
    char *inside = page_above(block + MIB);
    assert_true(reltap_watch(listener->subscription, inside, page) >= 0);
    listener->count = 0;
    free(block);
    assert_ok(reltap_sync(session()));
    assert_ok(reltap_unwatch(listener->subscription, inside, page));
    return releases_of(listener, inside) > 0;
}

size_t routes_ever_made(void)
{
    const reltap_debug_block *block = find(RTLD_DEFAULT, "reltap_debug");
    size_t count = 0;
    for (const reltap_debug_route *route = block->routes; route; route = route->next)
        count++;
    return count;
}
