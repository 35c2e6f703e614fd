/* What is changed, when, and what is put back. */
#include "marking.h"

static void opening_a_session_patches_nothing(void)
{
    load(ELF_FIXTURE("caller"), RTLD_NOW);
    struct snapshot *slots = take_snapshot(ELF_FIXTURE("caller"), PF_W);
    struct snapshot *code = take_snapshot("/libc.so", PF_X);
    assert_int_equal(statistics().relocations, 0);
    assert_int_equal(statistics().sites, 0);
    assert_int_equal(bytes_changed(slots) + bytes_changed(code), 0);
}

static void closing_restores_the_code_of_libc_and_the_loader(void)
{
    struct snapshot *code[] = {take_snapshot("/libc.so", PF_X), take_snapshot("/ld-linux", PF_X)};
    size_t writable_code = count_writable_code();
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    assert_int_equal(count_writable_code(), writable_code);
    for (size_t i = 0; i < COUNT(code); i++) {
        assert_true(bytes_changed(code[i]) > 0);
        assert_false(protections_changed(code[i]));
    }
    close_session();
    assert_int_equal(count_writable_code(), writable_code);
    for (size_t i = 0; i < COUNT(code); i++) {
        assert_int_equal(bytes_changed(code[i]), 0);
        assert_false(protections_changed(code[i]));
    }
}

static void the_reloc_source_writes_no_code(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    struct snapshot *libc = take_snapshot("/libc.so", PF_X);
    struct snapshot *loader = take_snapshot("/ld-linux", PF_X);
    assert_true(hears_large_free(listen_to_watched()));
    assert_int_equal(bytes_changed(libc) + bytes_changed(loader), 0);
    assert_int_equal(statistics().sites, 0);
}

static int negate(int x)
{
    return -x;
}

static void a_pointer_that_the_program_changed_is_left_alone(void)
{
    int_fn *pointer = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "writable");
    mark("answer");
    *pointer = negate;
    close_session();
    assert_ptr_equal(*pointer, negate);
}

static void a_pointer_that_the_program_cleared_is_not_hooked(void)
{
    int_fn *pointer = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "writable");
    *pointer = NULL;
    mark("answer");
    assert_null(*pointer);
}

static void a_pointer_that_the_program_redirected_is_not_hooked(void)
{
    int_fn *pointer = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "writable");
    *pointer = negate;
    mark("answer");
    assert_int_equal((*pointer)(1), -1);
}

static void a_copy_of_a_hooked_slot_works_after_undo(void)
{
    int_fn *pointer = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "constant");
    mark("answer");
    int_fn copy = *pointer;
    assert_int_equal(copy(0), PROVIDER + MARK);
    close_session();
    assert_ptr_not_equal(*pointer, copy);
    assert_int_equal(copy(0), PROVIDER);
}

/* Another interposer made it writable and counts on its staying so. */
static void a_relro_page_found_writable_is_left_writable(void)
{
    char *slot = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "constant");
    assert_int_equal(mprotect(page_above(slot + 1) - page, page, READ_WRITE), 0);
    struct snapshot *before = take_snapshot(ELF_FIXTURE("pointers"), PF_W);
    mark("answer");
    assert_false(protections_changed(before));
    close_session();
    assert_false(protections_changed(before));
}

static void a_sealed_object_is_left_alone(void)
{
    enum { SYSCALL_MSEAL = 462 };
    int_fn *slot = find(load(ELF_FIXTURE("pointers"), RTLD_NOW), "constant");
    void *caller = load(ELF_FIXTURE("caller"), RTLD_NOW);
    if (syscall(SYSCALL_MSEAL, page_above(slot + 1) - page, page, 0) != 0)
        give_up("this kernel has no mseal");
    mark("answer");
    assert_int_equal((*slot)(0), PROVIDER);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
    close_session();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(opening_a_session_patches_nothing),
        isolated(closing_restores_the_code_of_libc_and_the_loader),
        isolated(the_reloc_source_writes_no_code),
        isolated(a_pointer_that_the_program_changed_is_left_alone),
        isolated(a_pointer_that_the_program_cleared_is_not_hooked),
        isolated(a_pointer_that_the_program_redirected_is_not_hooked),
        isolated(a_copy_of_a_hooked_slot_works_after_undo),
        isolated(a_relro_page_found_writable_is_left_writable),
        isolated(a_sealed_object_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
