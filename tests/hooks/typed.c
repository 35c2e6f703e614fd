/* Typed hooks: their arguments, their chains, and whose calls they take. */
#include "callees.h"
#include "harness/listener.h"

#define SELF "test_hooks_typed"

typedef int (*int_fn)(int);

/* Appends a digit to the argument, so that the result spells the order of the chain.
 * ThreadSanitizer cannot see the stub through which the link is handed over. */
__attribute__((no_sanitize("thread"))) static int append_digit(int x, const reltap_link *link)
{
    return ((int_fn)link->next)(10 * x + (int)(intptr_t)link->data);
}

static reltap_hook *hook_digit(intptr_t digit, int32_t priority)
{
    return add_hook((reltap_hook_options){.priority = priority,
                                          .symbol = "identity",
                                          .function = (reltap_function)append_digit,
                                          .words = 1,
                                          .data = (void *)digit});
}

static void hooks_stack_by_priority_and_then_by_age(void)
{
    hook_digit(4, INT32_MAX);
    hook_digit(2, 0);
    hook_digit(1, INT32_MIN);
    hook_digit(3, 0);
    assert_int_equal(identity(0), 1234);
}

static void a_hook_comes_off_from_any_place(void)
{
    reltap_hook *hooks[] = {hook_digit(1, 1), hook_digit(2, 2), hook_digit(3, 3), hook_digit(4, 4)};
    assert_ok(reltap_remove_hook(hooks[1]));
    assert_int_equal(identity(0), 134);
    assert_ok(reltap_remove_hook(hooks[0]));
    assert_int_equal(identity(0), 34);
    assert_ok(reltap_remove_hook(hooks[3]));
    assert_int_equal(identity(0), 3);
    assert_ok(reltap_remove_hook(hooks[2]));
    assert_int_equal(identity(0), 0);
    assert_int_equal(statistics().relocations, 0);
}

static atomic_int inside, may_go_on;

static int wait_and_append(int x, const reltap_link *link)
{
    inside = 1;
    await(&may_go_on, 1);
    return append_digit(x, link);
}

static void *call_identity(void *unused)
{
    return (void *)(intptr_t)identity(0);
}

static void a_hook_comes_off_the_middle_while_a_thread_is_in_it(void)
{
    hook_digit(1, -1);
    hook_digit(3, 1);
    reltap_hook *middle =
        add_hook((reltap_hook_options){.symbol = "identity",
                                       .function = (reltap_function)wait_and_append,
                                       .words = 1,
                                       .data = (void *)2});
    pthread_t thread = spawn(call_identity, NULL);
    await(&inside, 1);
    assert_ok(reltap_remove_hook(middle));
    assert_int_equal(identity(0), 13);
    hook_typed("swap_errno", append_digit, 1); /* must not reuse the link that the thread holds */
    hook_digit(9, -2);
    may_go_on = 1;
    assert_int_equal((intptr_t)join(thread), 123);
}

static void *call_until_told(void *unused)
{
    for (; !may_go_on; inside++) {
        int result = identity(0);
        assert_true(result == 13 || result == 123);
    }
    return NULL;
}

static void standing_hooks_miss_no_call_while_another_comes_and_goes(void)
{
    hook_digit(1, -1);
    hook_digit(3, 1);
    pthread_t thread = spawn(call_until_told, NULL);
    await(&inside, 1);
    for (int i = 0; i < 300; i++)
        assert_ok(reltap_remove_hook(hook_digit(2, 0)));
    may_go_on = 1;
    join(thread);
}

static void the_object_of_a_removed_hook_stays_loaded(void)
{
    void *object = load(FIXTURE("interposer"), RTLD_NOW);
    reltap_hook *hook = hook_typed("identity", find(object, "doubled"), 1);
    assert_int_equal(identity(4), 8);
    assert_ok(reltap_remove_hook(hook));
    unload(object);
    assert_true(is_loaded(FIXTURE("interposer")));
}

static unsigned words;
static const void *caller_seen;

/* On both CPUs integer arguments fill the same places whatever their number, so one hook that
 * takes the most can stand for a hook of each length. */
static long forward_words(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                          long j, long k, long l, long m, long n, long o, long p, long q, long r)
{
    const long all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r};
    const reltap_link *link = (const reltap_link *)all[words];
    caller_seen = (const void *)all[words + 1];
    assert_int_equal((uintptr_t)__builtin_frame_address(0) % 16, 0);
    return ((__typeof__(&record))link->next)(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) - 1;
}

static void any_number_of_words_arrives_with_the_link_and_the_caller(void)
{
    for (words = 0; words <= MAX_WORDS; words++) {
        hook_typed("record", forward_words, words);
        hook_typed("record", forward_words, words);
        assert_int_equal(record(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16), -3);
        for (unsigned i = 0; i < words; i++)
            assert_int_equal(recorded[i], i + 1);
        assert_string_equal(file_at(caller_seen), SELF);
        close_session();
    }
}

static double halve_mixed(float a, int b, double c, long d, double e, double f, double g, double h,
                          double i, float j, const reltap_link *link)
{
    return ((__typeof__(&weigh_mixed))link->next)(a, b, c, d, e, f, g, h, i, j) / 2;
}

static void floating_point_arguments_and_results_pass(void)
{
    hook_typed("weigh_mixed", halve_mixed, 2);
    assert_true(weigh_mixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 1) == 1987654321 / 2.0);
}

__attribute__((format(printf, 3, 4))) static int shout(char *text, size_t size, const char *format,
                                                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    *text = '!';
    int length = vsnprintf(text + 1, size - 1, format, arguments);
    va_end(arguments);
    return length + 1;
}

static void a_variadic_hook_gets_its_arguments_untouched(void)
{
    char text[64];
    int (*volatile print)(char *, size_t, const char *, ...);
    hook_typed("snprintf", shout, RELTAP_HOOK_VARIADIC);
    print = snprintf;
    print(text, sizeof text, "%d%d%d%d%d%d%d %.1f %s", 1, 2, 3, 4, 5, 6, 7, 8.5, "end");
    assert_string_equal(text, "!1234567 8.5 end");
}

static size_t one_longer(const char *text, const reltap_link *link)
{
    return ((size_t(*)(const char *))link->next)(text) + (text == link->data);
}

static void a_function_that_libc_picks_for_the_cpu_is_hooked(void)
{
    static char text[] = "four";
    add_hook((reltap_hook_options){
        .symbol = "strlen", .function = (reltap_function)one_longer, .words = 1, .data = text});
    assert_int_equal(strlen(text), 5);
}

static int count_unmap(void *address, size_t length, const reltap_link *link)
{
    inside++;
    return ((int (*)(void *, size_t))link->next)(address, length);
}

/* 1 if the program's munmap is hooked, plus 2 if that of a library loaded afterwards is. */
static int callers_hooked(const char *glob, reltap_caller_fn accept)
{
    reltap_hook *hook = add_hook((reltap_hook_options){.symbol = "munmap",
                                                       .function = (reltap_function)count_unmap,
                                                       .words = 2,
                                                       .data = &words,
                                                       .callers = glob,
                                                       .accept = accept});
    void *object = load(FIXTURE("releaser"), RTLD_LAZY);
    int (*unmap)(void *, size_t) = find(object, "unmap");
    inside = 0;
    assert_int_equal(unmap(map_pages(1), page), 0);
    inside = 2 * inside;
    assert_int_equal(munmap(map_pages(1), page), 0);
    unload(object);
    assert_ok(reltap_remove_hook(hook));
    return inside;
}

static void a_glob_limits_the_callers(void)
{
    assert_int_equal(callers_hooked(NULL, NULL), 3);
    assert_int_equal(callers_hooked("releas*.so", NULL), 2);
    assert_int_equal(callers_hooked("*/tests/lib/*", NULL), 2);
    assert_int_equal(callers_hooked(SELF, NULL), 1);
    assert_int_equal(callers_hooked("releas", NULL), 0);
}

static int is_program(const reltap_object *object, void *data)
{
    assert_ptr_equal(data, &words);
    return holds(object->address, object->length, is_program);
}

static void a_predicate_limits_the_callers(void)
{
    assert_int_equal(callers_hooked(NULL, is_program), 1);
    assert_int_equal(callers_hooked("releaser.so", is_program), 0);
}

static void a_hook_on_munmap_and_a_subscriber_do_not_hide_each_other(void)
{
    struct listener *listener = listen_to_releases();
    hook_typed("munmap", count_unmap, 2);
    char *address = map_pages(1);
    inside = 0;
    assert_int_equal(munmap(address, page), 0);
    assert_int_equal(inside, 1);
    assert_int_equal(releases_of(listener, address), 1);
}

static void a_bad_hook_is_refused(void)
{
    const reltap_hook_options good = {
        .size = sizeof good, .symbol = "identity", .function = (reltap_function)append_digit};
    reltap_hook_options bad[] = {good, good, good, good};
    static const char *const reasons[] = {"symbol", "symbol", "function", "16"};
    bad[0].symbol = NULL;
    bad[1].symbol = "";
    bad[2].function = NULL;
    bad[3].words = MAX_WORDS + 1;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(reltap_add_hook(session(), &bad[i], NULL), EINVAL, reasons[i]);
    assert_int_equal(identity(1), 1);
}

static int wait_if_second(int x, const reltap_link *link)
{
    return x == 1 ? wait_and_append(x, link) : append_digit(x, link);
}

static void a_thread_in_a_removed_hook_keeps_its_data_and_its_place(void)
{
    reltap_hook_options options = {.symbol = "identity",
                                   .function = (reltap_function)wait_if_second,
                                   .words = 1,
                                   .data = (void *)2};
    hook_digit(1, -1);
    reltap_hook *removed = add_hook(options);
    pthread_t thread = spawn(call_identity, NULL);
    await(&inside, 1);
    assert_ok(reltap_remove_hook(removed));
    options.priority = -2;
    options.data = (void *)7;
    add_hook(options);
    may_go_on = 1;
    assert_int_equal((intptr_t)join(thread), 12);
}

/* More rounds than the library has stubs. */
static void hooks_can_come_and_go_without_end(void)
{
    hook_digit(0, 0);
    for (int i = 1; i < 5000; i++) {
        reltap_hook *hook = hook_digit(i, i);
        assert_int_equal(identity(0), i);
        assert_ok(reltap_remove_hook(hook));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(hooks_stack_by_priority_and_then_by_age),
        isolated(a_hook_comes_off_from_any_place),
        isolated(a_hook_comes_off_the_middle_while_a_thread_is_in_it),
        isolated(standing_hooks_miss_no_call_while_another_comes_and_goes),
        isolated(the_object_of_a_removed_hook_stays_loaded),
        isolated(any_number_of_words_arrives_with_the_link_and_the_caller),
        isolated(floating_point_arguments_and_results_pass),
        isolated(a_variadic_hook_gets_its_arguments_untouched),
        isolated(a_function_that_libc_picks_for_the_cpu_is_hooked),
        isolated(a_glob_limits_the_callers),
        isolated(a_predicate_limits_the_callers),
        isolated(a_hook_on_munmap_and_a_subscriber_do_not_hide_each_other),
        isolated(a_bad_hook_is_refused),
        isolated(a_thread_in_a_removed_hook_keeps_its_data_and_its_place),
        isolated(hooks_can_come_and_go_without_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
