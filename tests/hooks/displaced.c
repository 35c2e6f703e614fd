/* Other interposers that overwrite hooked slots. */
#include "callees.h"
#include "harness/listener.h"
#include "slot_writer.h"

typedef int (*int_fn)(int);

static int_fn relay, real, found;
static void *relay_object;

/* The result of relay(0) spells who saw the call. */
static int ours(int x, const reltap_link *link)
{
    return ((int_fn)link->next)(10 * x + 1);
}

static int calls_the_real_function(int x)
{
    return real(10 * x + 2);
}

static int jumps_to_what_it_found(int x)
{
    return found(10 * x + 2);
}

static int calls_what_it_found(int x)
{
    volatile int result = found(10 * x + 2);
    return result;
}

static int calls_by_name(int x)
{
    volatile int result = identity(10 * x + 2);
    return result;
}

static reltap_hook *hook_and_displace(int_fn wrapper)
{
    real = dlsym(RTLD_DEFAULT, "identity");
    relay_object = load(FIXTURE("relay"), RTLD_NOW);
    relay = find(relay_object, "relay");
    reltap_hook *hook = hook_typed("identity", ours, 1);
    assert_int_equal(statistics().displaced, 0);
    found = overwrite_slot(relay_object, "identity", wrapper);
    assert_int_equal(statistics().displaced, 1);
    return hook;
}

static void change_another_hook(void)
{
    assert_ok(reltap_remove_hook(hook_typed("swap_errno", ours, 1)));
}

static void both_hear_once(int_fn wrapper)
{
    reltap_hook *hook = hook_and_displace(wrapper);
    change_another_hook();
    for (int i = 0; i < 20; i++) {
        assert_int_equal(relay(0), 12);
        assert_int_equal(identity(0), 1);
        assert_int_equal(found(0), 1);
    }
    assert_ok(reltap_remove_hook(hook));
    assert_int_equal(relay(0), 2);
    hook_typed("identity", ours, 1);
    assert_int_equal(relay(0), 12);
    assert_int_equal(statistics().displaced, 1);
}

static void with_a_wrapper_that_calls_the_real_function(void)
{
    both_hear_once(calls_the_real_function);
}

static void with_a_wrapper_that_jumps_to_what_it_found(void)
{
    both_hear_once(jumps_to_what_it_found);
}

static void with_a_wrapper_that_calls_what_it_found(void)
{
    both_hear_once(calls_what_it_found);
}

static void with_a_wrapper_that_calls_by_name(void)
{
    both_hear_once(calls_by_name);
}

/* Such a tool rewrites every slot that does not hold its wrapper, whenever a library is loaded. */
static void both_hear_once_when_it_insists(int_fn wrapper, int meanwhile)
{
    hook_and_displace(wrapper);
    for (int round = 0; round < 5; round++) {
        change_another_hook();
        for (int i = 0; i < 3; i++)
            assert_int_equal(relay(0), 12);
        found = overwrite_slot(relay_object, "identity", wrapper);
        assert_int_equal(relay(0), meanwhile);
        assert_int_equal(identity(0), 1);
    }
    change_another_hook();
    overwrite_slot(relay_object, "identity", found); /* it leaves */
    change_another_hook();
    assert_int_equal(relay(0), 1);
    close_session();
    assert_int_equal(relay(0), 0);
}

static void with_one_that_insists_and_calls_what_it_found(void)
{
    both_hear_once_when_it_insists(calls_what_it_found, 21);
}

static void with_one_that_insists_and_calls_the_real_function(void)
{
    both_hear_once_when_it_insists(calls_the_real_function, 2);
}

static void loading_a_library_takes_slots_back(void)
{
    hook_and_displace(calls_the_real_function);
    assert_int_equal(relay(0), 2);
    load(FIXTURE("interposer"), RTLD_NOW);
    assert_int_equal(relay(0), 12);
}

static void coverage_takes_slots_back_and_says_so_once(void)
{
    struct listener *allocations = listen_to(RELTAP_EVENT_ALLOCATE, 0);
    struct listener *losses = listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, 0);
    hook_and_displace(calls_the_real_function);
    assert_contains(coverage_of(allocations->subscription).reason, "may have been missed");
    assert_int_equal(relay(0), 12);
    assert_int_equal(heard(losses, RELTAP_EVENT_COVERAGE_LOST, NULL), 1);
    assert_contains(coverage_of(losses->subscription).reason, "may have been missed");
    assert_null(strstr(coverage_of(losses->subscription).reason, "missed"));
}

static void an_interposer_that_leaves_takes_only_its_wrapper_away(void)
{
    hook_and_displace(calls_what_it_found);
    change_another_hook();
    overwrite_slot(relay_object, "identity", found);
    assert_int_equal(relay(0), 1);
    overwrite_slot(relay_object, "identity", real);
    change_another_hook();
    assert_int_equal(relay(0), 1);
    close_session();
    assert_int_equal(relay(0), 0);
}

static void a_wrapper_that_is_unloaded_is_called_no_more(void)
{
    void *tool = load(FIXTURE("like_gotcha"), RTLD_NOW);
    hook_and_displace(find(tool, "negated"));
    change_another_hook();
    assert_int_equal(relay(0), -1);
    unload(tool);
    assert_false(is_loaded(FIXTURE("like_gotcha")));
    assert_int_equal(relay(0), 1);
}

static void no_call_is_missed_after_gotcha_wrap(void)
{
    real = dlsym(RTLD_DEFAULT, "identity");
    relay_object = load(FIXTURE("relay"), RTLD_NOW);
    relay = find(relay_object, "relay");
    hook_typed("identity", ours, 1);
    void *(*wrap)(void *, const char *, void *) =
        find(load(FIXTURE("like_gotcha"), RTLD_NOW), "gotcha_wrap");
    wrap(relay_object, "identity", calls_the_real_function);
    assert_int_equal(relay(0), 12);
}

static void (*real_free)(void *);

static void frees_directly(void *block)
{
    real_free(block);
}

__attribute__((noinline)) static void free_from_deeper(void *block)
{
    void *volatile deep[64] = {block};
    free(deep[0]);
    deep[0] = NULL;
}

/* The second free comes from the wrapper's object, and so looks like the first one coming back. */
static void a_free_that_is_taken_for_a_repeat_is_still_a_release(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    real_free = dlsym(RTLD_DEFAULT, "free");
    relay_object = load(FIXTURE("relay"), RTLD_NOW);
    void (*relay_free)(void *) = find(relay_object, "relay_free");
    struct listener *listener = listen_to_watched();
    overwrite_slot(relay_object, "free", frees_directly);
    coverage_of(listener->subscription);
    void *volatile block = malloc(1);
    assert_ok(reltap_watch(listener->subscription, block, 1));
    size_t before = releases_of(listener, block);
    relay_free(NULL);
    free_from_deeper(block);
    assert_int_equal(releases_of(listener, block), before + 1);
}

static const char *report_of(const char *plugin, const char *deed)
{
    return run_shell(EMULATOR " %s %s %s", PROGRAM("test_hooks_displaced"), plugin, deed).err;
}

static void bundled_plugins_say_that_calls_may_have_been_missed(void **state)
{
    static const char *const plugins[][2] = {{"heap", "may have been missed"},
                                             {"stats:events=all", "may have been missed"},
                                             {"trace:call=malloc", "displaced slots=1"}};
    for (size_t i = 0; i < COUNT(plugins); i++) {
        assert_contains(report_of(plugins[i][0], "displace"), plugins[i][1]);
        assert_null(strstr(report_of(plugins[i][0], "keep"), plugins[i][1]));
    }
}

static void *allocate_unheard(size_t size)
{
    return map_pages(1);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        assert_ok(reltap_load_plugin(session(), argv[1], NULL));
        if (!strcmp(argv[2], "displace"))
            overwrite_slot(dlopen(NULL, RTLD_NOW), "malloc", allocate_unheard);
        static void *volatile block;
        block = malloc(1);
        return !block;
    }
    const struct CMUnitTest tests[] = {
        isolated(with_a_wrapper_that_calls_the_real_function),
        isolated(with_a_wrapper_that_jumps_to_what_it_found),
        isolated(with_a_wrapper_that_calls_what_it_found),
        isolated(with_a_wrapper_that_calls_by_name),
        isolated(with_one_that_insists_and_calls_what_it_found),
        isolated(with_one_that_insists_and_calls_the_real_function),
        isolated(loading_a_library_takes_slots_back),
        isolated(coverage_takes_slots_back_and_says_so_once),
        isolated(an_interposer_that_leaves_takes_only_its_wrapper_away),
        isolated(a_wrapper_that_is_unloaded_is_called_no_more),
        isolated(no_call_is_missed_after_gotcha_wrap),
        isolated(a_free_that_is_taken_for_a_repeat_is_still_a_release),
        cmocka_unit_test(bundled_plugins_say_that_calls_may_have_been_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
