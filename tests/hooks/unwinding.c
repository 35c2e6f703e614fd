/* Exceptions, cancellation and backtraces pass through each kind of hook. */
#include "callees.h"
#include "harness/listener.h"

#include <execinfo.h>

/* A typed hook with this many words has its link on the stack, and so a frame of reltap's. */
enum { MANY_WORDS = 9 };

static enum { TYPED, TYPED_WITH_FRAME, SIGNATURE } kind;
static atomic_int entered, finished;

static long pass_on(long a, long b, long c, const reltap_link *link)
{
    entered++;
    long result = ((long (*)(long, long, long))link->next)(a, b, c);
    finished++;
    return result;
}

static long pass_on_many(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                         const reltap_link *link)
{
    return pass_on(a, b, c, link);
}

static void before(reltap_call *call, void *data)
{
    entered++;
}

static void after(reltap_call *call, void *data)
{
    finished++;
}

static void hook(const char *symbol, const char *signature)
{
    if (kind == TYPED)
        hook_typed(symbol, pass_on, 3);
    else if (kind == TYPED_WITH_FRAME)
        hook_typed(symbol, pass_on_many, MANY_WORDS);
    else
        hook_signature(signature, before, after);
}

static void an_exception_reaches_its_handler(void)
{
    bool (*catches)(int) = find(load_cxx(), "catches");
    hook("throw_if", "int throw_if(int)");
    assert_true(catches(1));
    assert_true(entered == 1 && finished == 0);
    assert_false(catches(0));
    assert_true(entered == 2 && finished == 1);
    close_session();
}

static long (*read_with_destructor)(int file, int *destructors);
static int destructors;

static void *read_for_ever(void *ends)
{
    read_with_destructor(*(int *)ends, &destructors);
    return NULL;
}

static void cancellation_runs_destructors(void)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    read_with_destructor = find(load_cxx(), "read_with_destructor");
    hook("read", "ssize_t read(int, ptr, size_t)");
    pthread_t thread = spawn(read_for_ever, ends);
    await(&entered, 1);
    pthread_cancel(thread);
    assert_ptr_equal(join(thread), PTHREAD_CANCELED);
    assert_int_equal(destructors, 1);
    assert_int_equal(finished, 0);
    close_session();
}

static void *outer_frame;

static int sees_outer_frame(void)
{
    void *frames[64];
    int depth = backtrace(frames, COUNT(frames));
    while (depth > 0 && frames[depth - 1] != outer_frame)
        depth--;
    return depth > 0;
}

static void a_backtrace_reaches_the_callers_caller(void)
{
    outer_frame = __builtin_return_address(0);
    hook("call_back", "int call_back(ptr)");
    assert_true(call_back(sees_outer_frame));
    assert_int_equal(finished, 1);
}

static jmp_buf way_out;

static int jump_out(void)
{
    longjmp(way_out, 1);
}

static void the_hooked_function_may_longjmp_out(void)
{
    hook("call_back", "int call_back(ptr)");
    if (!setjmp(way_out))
        call_back(jump_out);
    call_back(sees_outer_frame);
    assert_true(entered == 2 && finished == 1);
    close_session();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(an_exception_reaches_its_handler),
        isolated(cancellation_runs_destructors),
        isolated(a_backtrace_reaches_the_callers_caller),
        isolated(the_hooked_function_may_longjmp_out),
    };
    static const char *const names[] = {"typed", "typed, with arguments on the stack", "signature"};
    int failed = 0;
    for (kind = TYPED; kind <= SIGNATURE; kind++) {
        print_message("%s\n", names[kind]);
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
