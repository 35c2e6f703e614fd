/* Hooks by signature: what their callbacks see and may change, and which texts are refused. */
#include "callees.h"
#include "harness/listener.h"

#include <link.h>

static reltap_call seen;
static reltap_value arguments_seen[MAX_WORDS];
static uint8_t types_seen[MAX_WORDS];
static atomic_int calls;

static void look(reltap_call *call, void *data)
{
    seen = *call;
    memcpy(arguments_seen, call->arguments, call->count * sizeof *call->arguments);
    memcpy(types_seen, call->types, call->count);
    calls++;
}

static void callbacks_see_the_call(void)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    static const char text[] = "hello";
    hook_signature("ssize_t write(int, ptr, size_t)", NULL, look);
    assert_int_equal(write(ends[1], text, 5), 5);
    assert_int_equal(calls, 1);
    assert_int_equal(seen.size, sizeof seen);
    assert_string_equal(seen.symbol, "write");
    assert_string_equal(file_at(seen.caller), "test_hooks_signatures");
    assert_int_equal(seen.count, 3);
    const uint8_t types[] = {RELTAP_TYPE_SIGNED, RELTAP_TYPE_POINTER, RELTAP_TYPE_UNSIGNED};
    assert_memory_equal(types_seen, types, sizeof types);
    assert_int_equal(arguments_seen[0].i, ends[1]);
    assert_ptr_equal(arguments_seen[1].p, text);
    assert_int_equal(arguments_seen[2].u, 5);
    assert_int_equal(seen.result_type, RELTAP_TYPE_SIGNED);
    assert_int_equal(seen.result.i, 5);
}

static void a_failing_call_shows_its_string_and_its_errno(void)
{
    hook_signature("int unlink(str path)", NULL, look);
    assert_int_equal(unlink("/no/such/file"), -1);
    assert_int_equal(errno, ENOENT);
    assert_int_equal(types_seen[0], RELTAP_TYPE_STRING);
    assert_string_equal(arguments_seen[0].p, "/no/such/file");
    assert_true(seen.result.i == -1);
    assert_int_equal(seen.error, ENOENT);
}

static void add_one_and_remember(reltap_call *call, void *data)
{
    assert_int_equal(call->scratch.i, 0);
    call->scratch.i = call->arguments[0].i++;
}

static void append_remembered(reltap_call *call, void *data)
{
    call->result.i = 10 * call->result.i + call->scratch.i;
}

static void arguments_and_the_result_can_be_changed(void)
{
    reltap_hook *hook =
        hook_signature("int identity(int)", add_one_and_remember, append_remembered);
    assert_int_equal(identity(4), 54);
    assert_int_equal(identity(1), 21);
    assert_ok(reltap_remove_hook(hook));
    assert_int_equal(identity(4), 4);
}

static void refuse(reltap_call *call, void *data)
{
    call->skip = 1;
    call->result.i = -1;
    call->error = EROFS;
}

static void a_call_can_be_skipped(void)
{
    hook_signature("int swap_errno(int)", refuse, look);
    assert_int_equal(swap_errno(EPERM), -1);
    assert_int_equal(errno, EROFS);
    assert_int_equal(calls, 1);
}

static void spoil_errno(reltap_call *call, void *data)
{
    errno = ENOTTY;
}

static void a_callbacks_own_errno_does_not_leak(void)
{
    hook_signature("int swap_errno(int)", spoil_errno, spoil_errno);
    errno = EXDEV;
    assert_int_equal(swap_errno(EPERM), EXDEV);
    assert_int_equal(errno, EPERM);
}

static void double_fourth(reltap_call *call, void *data)
{
    call->arguments[3].d *= 2;
}

static void narrow_and_floating_types_keep_their_values(void)
{
    hook_signature("float weigh_narrow(int8_t, unsigned char, short, float)", double_fourth, look);
    assert_true(weigh_narrow(-1, 200, -3, 0.25F) == 2199);
    assert_true(arguments_seen[0].i == -1 && arguments_seen[1].u == 200 &&
                arguments_seen[2].i == -3);
    assert_int_equal(seen.result_type, RELTAP_TYPE_REAL);
    assert_true(seen.result.d == 2199);
    hook_signature("int8_t negate_narrow(int8_t)", NULL, look);
    assert_true(negate_narrow(5) == -5 && seen.result.i == -5);
    hook_signature("double weigh_mixed(float, int, double, long, double, double, double, double, "
                   "double, float)",
                   look, NULL);
    assert_true(weigh_mixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 1) == 1987654321);
}

static void arguments_on_the_stack_pass(void)
{
    hook_signature("long record(long, long, long, long, long, long, long, long, long, long, long, "
                   "long, long, long, long, long)",
                   look, NULL);
    assert_int_equal(record(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16), -1);
    for (int i = 0; i < MAX_WORDS; i++)
        assert_true(recorded[i] == i + 1 && arguments_seen[i].i == i + 1);
}

static void call_again(reltap_call *call, void *data)
{
    calls += identity(1);
}

static void a_callbacks_own_calls_are_not_shown(void)
{
    hook_signature("int identity(int)", call_again, call_again);
    assert_int_equal(identity(7), 7);
    assert_int_equal(calls, 2);
}

static int call_identity(void)
{
    return identity(3);
}

static void calls_made_by_the_hooked_function_are_shown(void)
{
    hook_signature("int call_back(ptr)", look, NULL);
    hook_signature("int identity(int)", look, NULL);
    assert_int_equal(call_back(call_identity), 3);
    assert_int_equal(calls, 2);
}

static int triple(int x, const reltap_link *link)
{
    return ((int (*)(int))link->next)(3 * x);
}

static void both_kinds_share_one_chain(void)
{
    hook_typed("identity", triple, 1);
    hook_signature("int identity(int)", add_one_and_remember, NULL);
    hook_typed("identity", triple, 1);
    assert_int_equal(identity(1), 12);
}

static void later_hooks_and_events_are_told_the_real_caller(void)
{
    hook_signature("ptr mmap(ptr, size_t, int, int, int, off_t)", spoil_errno, NULL);
    hook_signature("int munmap(ptr, size_t)", spoil_errno, NULL);
    hook_signature("int munmap(ptr, size_t)", look, NULL);
    struct listener *listener = listen_to(RELTAP_EVENT_MAP | RELTAP_EVENT_RELEASE, 0);
    char *address = mmap(NULL, page, PROT_READ, ANONYMOUS, -1, 0);
    assert_int_equal(munmap(address, page), 0);
    const void *callers[] = {seen.caller, only_event(listener, RELTAP_EVENT_MAP, address).caller,
                             only_event(listener, RELTAP_EVENT_RELEASE, address).caller};
    for (size_t i = 0; i < COUNT(callers); i++)
        assert_string_equal(file_at(callers[i]), "test_hooks_signatures");
}

static double halve(float a, int b, double c, long d, double e, double f, double g, double h,
                    double i, float j, const reltap_link *link)
{
    return ((__typeof__(&weigh_mixed))link->next)(a, b, c, d, e, f, g, h, i, j) / 2;
}

static void reals_pass_from_a_signature_hook_to_a_typed_one(void)
{
    hook_signature("double weigh_mixed(float, int, double, long, double, double, double, double, "
                   "double, float)",
                   NULL, look);
    hook_typed("weigh_mixed", halve, 2);
    assert_true(weigh_mixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 1) == 1987654321 / 2.0);
}

static int add_signature(const char *signature, const char *callers)
{
    const reltap_signature_options options = {
        .size = sizeof options, .signature = signature, .before = look, .callers = callers};
    return reltap_add_signature_hook(session(), &options, NULL);
}

static void a_glob_limits_the_callers(void)
{
    int (*unmap)(void *, size_t) = find(load(FIXTURE("releaser"), RTLD_LAZY), "unmap");
    assert_ok(add_signature("int munmap(void *, size_t)", "releaser.so"));
    assert_int_equal(munmap(map_pages(1), page), 0);
    assert_int_equal(calls, 0);
    assert_int_equal(unmap(map_pages(1), page), 0);
    assert_int_equal(calls, 1);
}

static atomic_int may_go_on, removed;

static int wait_inside(void)
{
    await(&may_go_on, 1);
    return 5;
}

static void *call_and_wait(void *unused)
{
    return (void *)(intptr_t)call_back(wait_inside);
}

static void removal_does_not_wait_for_the_call_and_ends_the_callbacks(void)
{
    reltap_hook *hook = hook_signature("int call_back(ptr)", look, look);
    pthread_t thread = spawn(call_and_wait, NULL);
    await(&calls, 1);
    assert_ok(reltap_remove_hook(hook));
    hook_signature("double weigh_mixed(double)", look, look); /* must not take its memory */
    may_go_on = 1;
    assert_int_equal((intptr_t)join(thread), 5);
    assert_int_equal(calls, 1);
}

static void wait_in_callback(reltap_call *call, void *data)
{
    calls++;
    wait_inside();
    assert_false(removed);
}

static void *remove_hook(void *hook)
{
    assert_ok(reltap_remove_hook(hook));
    removed = 1;
    return NULL;
}

static void removal_waits_for_a_running_callback(void)
{
    reltap_hook *hook = hook_signature("int call_back(ptr)", wait_in_callback, NULL);
    pthread_t caller = spawn(call_and_wait, NULL);
    await(&calls, 1);
    pthread_t remover = spawn(remove_hook, hook);
    linger();
    may_go_on = 1;
    join(caller);
    join(remover);
}

static void signatures_are_read_as_c_programmers_write_them(void)
{
    static const char *const texts[] = {
        "void f()",
        "void f(void)",
        "  int\tf ( int a , long b )  ",
        "unsigned long long f(unsigned, unsigned int, signed char, long long, unsigned short)",
        "off_t f(pid_t, mode_t, ssize_t, size_t)",
        "uint64_t f(int8_t, uint16_t, int32_t, uintptr_t)",
        "void *f(const char *name, struct stat *status, char **vector, FILE*stream)",
        "str f(str, ptr, float, double)",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_ok(add_signature(texts[i], NULL));
}

static void a_bad_signature_is_refused_with_its_column(void)
{
    static const struct {
        const char *text, *place;
    } bad[] = {
        {"", "column 1"},
        {"integer f(int)", "column 1"},
        {"int (int)", "column 5"},
        {"int f", "column 6"},
        {"int f(int, widget)", "column 12"},
        {"int f(int,)", "column 11"},
        {"int f(int", "column 10"},
        {"int f(int, void)", "column 12"},
        {"int f(int) extra", "column 12"},
        {"int f(int; int)", "column 10"},
    };
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(add_signature(bad[i].text, NULL), EINVAL, bad[i].place);
    assert_fails(add_signature(NULL, NULL), EINVAL, "signature");
    assert_int_equal(statistics().relocations, 0);
}

static void a_huge_signature_is_refused(void)
{
    static char text[40000];
    char *end = stpcpy(text, "int f(");
    while (end < text + sizeof text - 16)
        end = stpcpy(end, "int,");
    stpcpy(end, "int)");
    assert_true(add_signature(text, NULL) < 0);
}

static void what_cannot_be_forwarded_is_refused(void)
{
    static const char *const texts[] = {
        "int setjmp(ptr)",
        "int _setjmp(ptr)",
        "int __sigsetjmp(ptr, int)",
        "pid_t vfork(void)",
        "int getcontext(ptr)",
        "int unheard_of(str, ...)",
        "int printf(str, ...)",
        "int printf(str)",
        "int __isoc99_sscanf(str, str)",
        "int __printf_chk(int, str)",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_fails(add_signature(texts[i], NULL), ENOTSUP, "");
}

static int is_libffi(struct dl_phdr_info *object, size_t size, void *unused)
{
    return strstr(object->dlpi_name, "/libffi.so") != NULL;
}

static void libffi_comes_with_the_first_signature_hook(void)
{
    assert_false(dl_iterate_phdr(is_libffi, NULL));
    hook_signature("pid_t getppid(void)", NULL, look);
    assert_true(dl_iterate_phdr(is_libffi, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(libffi_comes_with_the_first_signature_hook),
        isolated(callbacks_see_the_call),
        isolated(a_failing_call_shows_its_string_and_its_errno),
        isolated(arguments_and_the_result_can_be_changed),
        isolated(a_call_can_be_skipped),
        isolated(a_callbacks_own_errno_does_not_leak),
        isolated(narrow_and_floating_types_keep_their_values),
        isolated(arguments_on_the_stack_pass),
        isolated(a_callbacks_own_calls_are_not_shown),
        isolated(calls_made_by_the_hooked_function_are_shown),
        isolated(both_kinds_share_one_chain),
        isolated(later_hooks_and_events_are_told_the_real_caller),
        isolated(reals_pass_from_a_signature_hook_to_a_typed_one),
        isolated(a_glob_limits_the_callers),
        isolated(removal_does_not_wait_for_the_call_and_ends_the_callbacks),
        isolated(removal_waits_for_a_running_callback),
        isolated(signatures_are_read_as_c_programmers_write_them),
        isolated(a_bad_signature_is_refused_with_its_column),
        isolated(a_huge_signature_is_refused),
        isolated(what_cannot_be_forwarded_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
