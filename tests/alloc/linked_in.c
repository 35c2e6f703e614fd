/* A program with an allocator of its own: alignment declines, and coverage says what is unseen. */
#include "harness/listener.h"

static char warnings[2048];

static void keep_warning(uint32_t level, const char *message, void *data)
{
    size_t used = strlen(warnings);
    snprintf(warnings + used, sizeof warnings - used, "%s\n", message);
}

static void ask_for_alignment(void)
{
    const reltap_session_options logging = {.size = sizeof logging, .log = keep_warning};
    reltap_session *opened;
    assert_ok(reltap_open(&logging, &opened));
    assert_ok(reltap_request_alignment(opened, 4096, 1, NULL));
}

static void alignment_is_declined_with_the_reason(void)
{
    ask_for_alignment();
    assert_contains(warnings, "test_alloc_linked_in are not aligned: the allocator is linked into");
    size_t *(*new_plain)(size_t) = find(RTLD_DEFAULT, "_Znwm");
    size_t *(*new_aligned)(size_t, size_t) = find(RTLD_DEFAULT, "_ZnwmSt11align_val_t");
    assert_int_equal(new_plain(MIB)[-1], 16);
    assert_int_equal(new_aligned(MIB, 64)[-1], 64);
}

static void a_library_that_frees_by_size_in_its_own_way_is_left_alone(void)
{
    void *library = load(FIXTURE("headed_new"), RTLD_NOW | RTLD_DEEPBIND);
    size_t *(*use_own_new)(size_t, size_t) = find(library, "use_own_new");
    ask_for_alignment();
    assert_contains(warnings, "headed_new.so are not aligned: it frees by size");
    assert_int_equal(use_own_new(MIB, 0)[-1], 16);
    assert_int_equal(use_own_new(MIB, 64)[-1], 64);
}

static void coverage_says_that_the_programs_own_calls_are_unseen(void)
{
    assert_contains(coverage_of(listen_to(RELTAP_EVENT_ALLOCATE, 0)->subscription).reason,
                    "the allocator is linked into the program");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(alignment_is_declined_with_the_reason),
        isolated(coverage_says_that_the_programs_own_calls_are_unseen),
        isolated(a_library_that_frees_by_size_in_its_own_way_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
