/* A program that is linked to load fixtures/auditor.c as its LD_AUDIT library. */
#include "marking.h"

#include <gnu/libc-version.h>

enum { REDIRECTED = PROVIDER + 300 };

/* aarch64 cannot pass a hooked call on to a loader that binds each call anew. */
static bool can_hook_lazy_slots(void)
{
#if defined(__aarch64__)
    return !AUDITOR_SEES_CALLS && strverscmp(gnu_get_libc_version(), "2.35") >= 0;
#elif defined(__x86_64__)
    return true;
#endif
}

static void assert_hooked_and_redirected(void *caller)
{
    assert_int_equal(result_of(caller, "call"), REDIRECTED + can_hook_lazy_slots() * MARK);
    close_session();
    assert_int_equal(result_of(caller, "call"), REDIRECTED);
}

static void an_unbound_slot_goes_where_the_auditor_says(void)
{
    void *caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    mark("answer");
    assert_hooked_and_redirected(caller);
}

static void a_slot_that_was_called_before_still_does(void)
{
    void *caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    assert_int_equal(result_of(caller, "call"), REDIRECTED);
    mark("answer");
    assert_hooked_and_redirected(caller);
}

static void so_does_a_later_objects(void)
{
    mark("answer");
    assert_hooked_and_redirected(load(ELF_FIXTURE("caller"), RTLD_LAZY));
}

static void the_auditor_is_told_the_real_caller(void)
{
    mark("answer");
    assert_int_equal(result_of(load(ELF_FIXTURE("other_caller"), RTLD_LAZY), "call"),
                     OTHER_PROVIDER + can_hook_lazy_slots() * MARK);
}

static void dlsym_gives_what_the_auditor_says(void)
{
    void *provider = load(ELF_FIXTURE("provider"), RTLD_LAZY | RTLD_GLOBAL);
    void *handles[] = {provider, RTLD_DEFAULT, RTLD_NEXT};
    mark("answer");
    for (size_t i = 0; i < COUNT(handles); i++)
        assert_int_equal(result_of(handles[i], "answer"),
                         REDIRECTED + can_hook_lazy_slots() * MARK);
}

static void coverage_is_whole_or_says_why_not(void)
{
    load(ELF_FIXTURE("caller"), RTLD_LAZY);
    struct listener *listener = listen_to_watched();
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_int_equal(coverage.cacheable, can_hook_lazy_slots());
    if (!coverage.cacheable)
        assert_contains(coverage.reason, "LD_AUDIT");
    assert_true(hears_large_free(listener));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(an_unbound_slot_goes_where_the_auditor_says),
        isolated(a_slot_that_was_called_before_still_does),
        isolated(so_does_a_later_objects),
        isolated(the_auditor_is_told_the_real_caller),
        isolated(dlsym_gives_what_the_auditor_says),
        isolated(coverage_is_whole_or_says_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
