/* Hooks with a function's exact signature, which pass calls on through the option `next`. */
#include "callees.h"
#include "harness/listener.h"

#include <fcntl.h>
#include <signal.h>

typedef int (*int_fn)(int);

static reltap_hook *hook_exact(const char *symbol, void *function, void *next, int32_t priority)
{
    return add_hook((reltap_hook_options){.symbol = symbol,
                                          .function = (reltap_function)function,
                                          .next = next,
                                          .priority = priority});
}

/* The result of identity(0) spells the order of the chain. */
static int_fn after_1, after_2;

static int append_1(int x)
{
    return after_1(10 * x + 1);
}

static int append_2(int x)
{
    return after_2(10 * x + 2);
}

__attribute__((no_sanitize("thread"))) static int append_data(int x, const reltap_link *link)
{
    return ((int_fn)link->next)(10 * x + (int)(intptr_t)link->data);
}

static reltap_hook *hook_digit(intptr_t digit, int32_t priority, const char *callers)
{
    return add_hook((reltap_hook_options){.priority = priority,
                                          .symbol = "identity",
                                          .function = (reltap_function)append_data,
                                          .words = 1,
                                          .data = (void *)digit,
                                          .callers = callers});
}

static void append_4(reltap_call *call, void *data)
{
    call->arguments[0].i = 10 * call->arguments[0].i + 4;
}

static void the_variable_follows_the_chain_as_it_changes(void)
{
    reltap_hook *first = hook_exact("identity", append_1, &after_1, 1);
    assert_int_equal(identity(0), 1);
    reltap_hook *last = hook_digit(3, 3, NULL);
    assert_int_equal(identity(0), 13);
    hook_exact("identity", append_2, &after_2, 2);
    hook_signature("int identity(int)", append_4, NULL);
    assert_int_equal(identity(0), 4123);
    assert_ok(reltap_remove_hook(last));
    assert_ok(reltap_remove_hook(first));
    assert_int_equal(identity(0), 42);
    hook_exact("identity", append_1, &after_1, 9);
    assert_int_equal(identity(0), 421);
    close_session();
    assert_int_equal(identity(0), 0);
}

static void the_variable_can_be_called_outside_the_hook(void)
{
    static pid_t (*next_getsid)(pid_t);
    hook_exact("getsid", append_2, &next_getsid, 0); /* which nothing imports */
    assert_int_equal(next_getsid(0), syscall(SYS_getsid, 0));
    hook_exact("identity", append_1, &after_1, 1);
    hook_digit(3, 3, NULL);
    assert_int_equal(after_1(0), 3);
}

static struct triple (*next_spread)(struct triple, long double, long);

static struct triple shift_spread(struct triple base, long double step, long count)
{
    base.a += 100;
    return next_spread(base, step, count);
}

/* On x86-64 the result's address is a parameter. */
static struct triple on_triple_of(long x, const reltap_link *link)
{
    return ((__typeof__(&triple_of))link->next)(x + 1);
}

static int (*next_snprintf)(char *, size_t, const char *, ...);

static int on_snprintf(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    double real = va_arg(arguments, double);
    long sum = 0;
    for (int i = 0; i < 8; i++)
        sum += va_arg(arguments, int);
    va_end(arguments);
    return next_snprintf(text, size, "%.1f %ld", real, sum);
}

static long pass(long x, const reltap_link *link)
{
    return x;
}

/* Gives a function's exact hook a second link, which takes no calls. */
static void fork_chain(const char *symbol)
{
    add_hook((reltap_hook_options){.symbol = symbol,
                                   .function = (reltap_function)pass,
                                   .words = 1,
                                   .priority = 9,
                                   .callers = "relay.so"});
}

static void structs_and_variadic_arguments_pass(void)
{
    hook_exact("spread", shift_spread, &next_spread, 0);
    hook_exact("snprintf", on_snprintf, &next_snprintf, 0);
    for (int round = 0; round < 2; round++) {
        struct triple got = spread((struct triple){1, 2, 3}, 2.5L, 4);
        assert_true(got.a == 111 && got.b == 12 && got.c == 13);
        char text[32];
        int (*print)(char *, size_t, const char *, ...) = find(RTLD_DEFAULT, "snprintf");
        print(text, sizeof text, "", 1.5, 1, 2, 3, 4, 5, 6, 7, 8);
        assert_string_equal(text, "1.5 36");
        fork_chain("spread");
        fork_chain("snprintf");
        load(FIXTURE("relay"), RTLD_NOW);
    }
}

static void a_struct_result_takes_a_word_on_x86_64(void)
{
#ifdef __x86_64__
    hook_typed("triple_of", on_triple_of, 2);
#else
    hook_typed("triple_of", on_triple_of, 1);
#endif
    assert_int_equal(triple_of(1).c, 2);
}

static int_fn relay;

/* Only the calls of relay.so get a 3. */
static void hook_two_chains(void *first)
{
    relay = find(load(FIXTURE("relay"), RTLD_NOW), "relay");
    hook_exact("identity", first, &after_1, 1);
    hook_digit(3, 3, "relay.so");
}

static void each_caller_keeps_its_own_rest_of_the_chain(void)
{
    hook_two_chains(append_1);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(identity(0), 1);
        assert_int_equal(relay(0), 13);
    }
}

static void a_deep_bound_library_keeps_its_own_function(void)
{
    if (dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size"))
        give_up("a sanitizer refuses RTLD_DEEPBIND");
    relay = find(load(FIXTURE("relay_own"), RTLD_NOW | RTLD_DEEPBIND), "relay");
    hook_exact("identity", append_1, &after_1, 0);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(relay(0), -1);
        assert_int_equal(identity(0), 1);
    }
}

static __attribute__((noinline)) int pass_on_from_deeper(int x)
{
    volatile char frame[4096];
    frame[0] = 0;
    return after_1(x) + frame[0];
}

static int nest_and_retry(int x)
{
    if (x)
        return after_1(x);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(relay(7), 73);
        assert_int_equal(identity(7), 7);
    }
    int first = pass_on_from_deeper(1);
    assert_int_equal(pass_on_from_deeper(1), first);
    return first;
}

static void a_hook_may_call_its_function_and_pass_on_twice(void)
{
    hook_two_chains(nest_and_retry);
    assert_int_equal(relay(0), 13);
    assert_int_equal(identity(0), 1);
}

static void call_in_handler(int signal)
{
    assert_int_equal(identity(7), 7);
}

static int get_interrupted(int x)
{
    if (!x)
        raise(SIGUSR1);
    return after_1(x ? x : 1);
}

static void a_handler_on_a_higher_stack_does_not_mislead_it(void)
{
    char stack[256 << 10];
    assert_int_equal(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = call_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    hook_two_chains(get_interrupted);
    assert_int_equal(relay(0), 13);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

static int (*next_open)(const char *, int, ...);
static int opens;

static int on_open(const char *path, int flags, ...)
{
    opens++;
    return next_open("/dev/null", flags);
}

static void aliases_reach_their_own_functions(void)
{
    add_hook((reltap_hook_options){.symbol = "open",
                                   .function = (reltap_function)on_open,
                                   .next = (reltap_function *)&next_open,
                                   .flags = RELTAP_HOOK_ALIASES});
    static const char *const names[] = {"__open_2", "open64", "open"};
    for (size_t i = 0; i < COUNT(names); i++) {
        int (*function)(const char *, int) = dlsym(RTLD_DEFAULT, names[i]);
        assert_true(function("/no/such/file", O_RDONLY) >= 0);
        assert_int_equal(opens, i + 1);
    }
}

static atomic_int inside, may_go_on;

static int wait_and_append(int x)
{
    if (!inside++)
        await(&may_go_on, 1);
    return append_1(x);
}

static void *call_identity(void *unused)
{
    return (void *)(intptr_t)identity(0);
}

static void a_thread_in_a_hook_that_moves_keeps_its_place(void)
{
    hook_digit(3, 3, NULL);
    reltap_hook *hook = hook_exact("identity", wait_and_append, &after_1, 1);
    pthread_t thread = spawn(call_identity, NULL);
    await(&inside, 1);
    assert_ok(reltap_remove_hook(hook));
    hook_exact("identity", wait_and_append, &after_1, 5);
    assert_int_equal(identity(0), 31);
    may_go_on = 1;
    assert_int_equal((intptr_t)join(thread), 13);
}

static void a_variable_serves_one_hook(void)
{
    hook_exact("identity", append_1, &after_1, 0);
    const reltap_hook_options second = {.size = sizeof second,
                                        .symbol = "swap_errno",
                                        .function = (reltap_function)append_1,
                                        .next = (reltap_function *)&after_1};
    assert_fails(reltap_add_hook(session(), &second, NULL), EEXIST, "identity");
    assert_fails(reltap_add_hook(session(), &second, NULL), EEXIST, "identity");
    assert_int_equal(identity(0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(the_variable_follows_the_chain_as_it_changes),
        isolated(the_variable_can_be_called_outside_the_hook),
        isolated(structs_and_variadic_arguments_pass),
        isolated(a_struct_result_takes_a_word_on_x86_64),
        isolated(each_caller_keeps_its_own_rest_of_the_chain),
        isolated(a_deep_bound_library_keeps_its_own_function),
        isolated(a_hook_may_call_its_function_and_pass_on_twice),
        isolated(a_handler_on_a_higher_stack_does_not_mislead_it),
        isolated(aliases_reach_their_own_functions),
        isolated(a_thread_in_a_hook_that_moves_keeps_its_place),
        isolated(a_variable_serves_one_hook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
