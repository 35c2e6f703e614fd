/* The program's own imports. Built as PIE and not: there, taking a function's address makes the
 * program's PLT entry stand for the function in every object. */
#include "marking.h"

#include <limits.h>
#include <sys/auxv.h>

int answer(int x);

static void a_direct_call_is_hooked_once(void)
{
    mark("answer");
    assert_int_equal(answer(0), PROVIDER + MARK);
    assert_int_equal(answer(0), PROVIDER + MARK);
    close_session();
    assert_int_equal(answer(0), PROVIDER);
}

static void a_taken_address_is_hooked_once_in_every_object(void)
{
    void *pointers = load(ELF_FIXTURE("pointers"), RTLD_NOW);
    void *caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    mark("answer");
    int_fn volatile ours = answer;
    int_fn theirs = ((int_fn(*)(void))find(pointers, "address_taken"))();
    assert_int_equal(ours(0), PROVIDER + MARK);
    assert_int_equal(theirs(0), PROVIDER + MARK);
    assert_ptr_equal(ours, theirs);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
    assert_int_equal(result_of(RTLD_DEFAULT, "answer"), PROVIDER + MARK);
}

static void a_release_through_a_taken_address_is_heard_once(void)
{
    struct listener *listener = listen_to_releases();
    int (*volatile ways[])(void *, size_t) = {
        munmap, find(load(ELF_FIXTURE("caller"), RTLD_LAZY), "unmap")};
    char *pages = map_pages(COUNT(ways));
    for (size_t i = 0; i < COUNT(ways); i++) {
        assert_int_equal(ways[i](pages + i * page, page), 0);
        assert_int_equal(releases_of(listener, pages + i * page), 1);
    }
}

static void an_allocation_through_a_taken_address_is_heard_once(void)
{
    struct listener *listener = listen_to(RELTAP_EVENT_ALLOCATE, 0);
    void *(*volatile allocate)(size_t) = malloc;
    assert_int_equal(heard(listener, RELTAP_EVENT_ALLOCATE, allocate(100)), 1);
    assert_int_equal(heard(listener, RELTAP_EVENT_ALLOCATE, strdup("by libc")), 1);
}

static int print_own_path(void)
{
    mark("answer");
    return puts(object_at(print_own_path).path) < 0 || answer(0) != PROVIDER + MARK;
}

static void started_through_the_loader_it_keeps_its_own_path(void **state)
{
    char program[PATH_MAX];
    assert_non_null(realpath(program_invocation_name, program));
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[PATH_MAX] = "";
    while (fgets(line, sizeof line, maps) && strtoul(line, NULL, 16) != getauxval(AT_BASE))
        ;
    fclose(maps);
    line[strcspn(line, "\n")] = '\0';
    struct outcome outcome = run_shell(EMULATOR " '%s' '%s' path", strchr(line, '/'), program);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, program);
}

int main(int count, char **arguments)
{
    if (count > 1)
        return print_own_path();
    const struct CMUnitTest tests[] = {
        isolated(a_direct_call_is_hooked_once),
        isolated(a_taken_address_is_hooked_once_in_every_object),
        isolated(a_release_through_a_taken_address_is_heard_once),
        isolated(an_allocation_through_a_taken_address_is_heard_once),
        cmocka_unit_test(started_through_the_loader_it_keeps_its_own_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
