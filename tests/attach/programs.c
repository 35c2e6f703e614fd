/* Attaching to programs that are built in unusual ways. */
#include "attach/rig.h"

static void build(const char *source, const char *flags)
{
    struct outcome outcome =
        run_shell("cc -O2 " SOURCE_DIR "/tests/attach/programs/%s -o program %s", source, flags);
    if (outcome.status)
        fail_msg("%s", outcome.err);
}

static void compressed_debug_sections_are_no_obstacle(void **state)
{
    static const char *const flags[] = {
        "-g -fno-asynchronous-unwind-tables -fno-unwind-tables -gz",
        "-g -fno-asynchronous-unwind-tables -fno-unwind-tables -gz=zlib-gnu"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        build("busy.c", flags[i]);
        start_command("exec ./program");
        audit(0, "attach --for 10ms");
        finish_subject();
    }
}

static void attach_again_and_again(void)
{
    for (int round = 0; round < 10; round++) {
        start_command("exec ./program");
        audit(0, "attach --for 1ms");
        finish_subject();
    }
}

static void a_linked_in_allocator_is_never_entered_twice(void **state)
{
    build("busy.c", "-s -fno-builtin " SOURCE_DIR "/tests/attach/programs/own_malloc.c");
    attach_again_and_again();
}

static void a_busy_program_with_jemalloc_linked_in_has_safe_moments(void **state)
{
    if (run_shell("test -f $(cc -print-file-name=libjemalloc_pic.a)").status)
        skip_because("there is no archive of jemalloc");
    build("busy.c", "-s -l:libjemalloc_pic.a -lm -ldl -pthread");
    attach_again_and_again();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(compressed_debug_sections_are_no_obstacle),
        attach_test(a_linked_in_allocator_is_never_entered_twice),
        attach_test(a_busy_program_with_jemalloc_linked_in_has_safe_moments),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
