/* A program that is not position-independent and takes the address of malloc, as python3 does, so
 * that the loader allocates through this program's slot. */
#include "harness/listener.h"

#include <sys/wait.h>

static void *allocate(void *unused)
{
    void *(*volatile function)(size_t) = malloc;
    free(function(12345));
    return NULL;
}

static void print(uint32_t level, const char *message, void *data)
{
    fprintf(stderr, "%s\n", message);
}

static int run_with_plugin(void)
{
    const reltap_session_options options = {.size = sizeof options, .log = print};
    reltap_session *opened;
    if (reltap_open(&options, &opened) || reltap_load_plugin(opened, FIXTURE("guarded"), NULL))
        return 1;
    allocate(NULL);
    join(spawn(allocate, NULL));
    return fork() && wait(NULL) < 0;
}

static void a_malloc_hook_may_use_thread_local_variables(void **state)
{
    struct outcome run = run_shell(EMULATOR " " PROGRAM("test_hooks_fixed_address") " plugin");
    assert_int_equal(run.status, 0);
    assert_string_equal(run.out, "seen\nseen\n");
}

static void a_plugins_mistyped_name_is_told_once_at_exit(void **state)
{
    assert_string_equal(run_shell(EMULATOR " " PROGRAM("test_hooks_fixed_address") " plugin").err,
                        "no loaded object defines pthread_craete, so its hook saw no call\n");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_malloc_hook_may_use_thread_local_variables),
        cmocka_unit_test(a_plugins_mistyped_name_is_told_once_at_exit),
    };
    return argc > 1 ? run_with_plugin() : cmocka_run_group_tests(tests, NULL, NULL);
}
