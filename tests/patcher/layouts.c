/* The same caller, as each linker lays it out under each setting. */
#include "marking.h"

#include <gnu/libc-version.h>
#include <limits.h>

static const char *const layouts[] = {"bfd_no_relro",
                                      "bfd_partial_relro",
                                      "bfd_full_relro",
                                      "bfd_no_plt",
                                      "gold_no_relro",
                                      "gold_partial_relro",
                                      "gold_full_relro",
                                      "gold_no_plt",
                                      "lld_no_relro",
                                      "lld_partial_relro",
                                      "lld_full_relro",
                                      "lld_no_plt",
                                      "mold_no_relro",
                                      "mold_partial_relro",
                                      "mold_full_relro",
                                      "mold_no_plt",
                                      "relr",
                                      "read_only_dynamic",
                                      "sysv_hash",
                                      "large_pages",
                                      "high_address",
                                      "patchelf"};

static char path[PATH_MAX];

static void assert_release_is_heard(void *object)
{
    int (*unmap)(void *, size_t) = find(object, "unmap");
    struct listener *listener = listen_to_releases();
    char *address = map_pages(1);
    assert_int_equal(unmap(address, page), 0);
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, address).source,
                     RELTAP_SOURCE_RELOC);
}

static void unbound_slots_are_hooked(void)
{
    void *object = load(path, RTLD_LAZY);
    reltap_hook *hook = mark("answer");
    assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    assert_ok(reltap_remove_hook(hook));
    assert_int_equal(result_of(object, "call"), PROVIDER);
    assert_release_is_heard(object);
}

static void undo_leaves_the_object_as_found(int binding)
{
    void *object = load(path, binding);
    struct snapshot *before = take_snapshot(path, PF_W);
    mark("answer");
    listen_to_releases();
    assert_true(bytes_changed(before) > 0);
    assert_false(protections_changed(before));
    if (binding == RTLD_NOW)
        assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    close_session();
    assert_int_equal(bytes_changed(before), 0);
    assert_false(protections_changed(before));
    assert_int_equal(result_of(object, "call"), PROVIDER);
}

static void unbound_slots_are_restored(void)
{
    undo_leaves_the_object_as_found(RTLD_LAZY);
}

static void bound_slots_are_hooked_and_restored(void)
{
    undo_leaves_the_object_as_found(RTLD_NOW);
}

static void a_later_load_is_hooked_before_its_constructor(void)
{
    mark("greeting");
    mark("answer");
    void *object = load(path, RTLD_LAZY);
    assert_int_equal(constructor_result(object), PROVIDER + MARK);
    assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    assert_int_equal(statistics().late_objects, 0);
    assert_release_is_heard(object);
}

static void every_kind_of_slot(void)
{
    /* Where the layout high_address wants to be. */
    (void)mmap((void *)0x500000000000, MIB, PROT_NONE, ANONYMOUS, -1, 0);
    in_fork(unbound_slots_are_hooked);
    in_fork(unbound_slots_are_restored);
    in_fork(bound_slots_are_hooked_and_restored);
    in_fork(a_later_load_is_hooked_before_its_constructor);
}

static void test_layout(void **name)
{
    snprintf(path, sizeof path, ELF_FIXTURE("%s"), (const char *)*name);
    if (access(path, R_OK) != 0)
        skip_because("no linker here can make the layout %s", (const char *)*name);
    if (strcmp(*name, "relr") == 0 && strverscmp(gnu_get_libc_version(), "2.36") < 0)
        skip_because("this glibc has no DT_RELR");
    if (strcmp(*name, "read_only_dynamic") == 0 && strverscmp(gnu_get_libc_version(), "2.35") < 0)
        skip_because("this glibc may write to a read-only dynamic section");
    run_isolated(&(void *){every_kind_of_slot});
}

int main(void)
{
    struct CMUnitTest tests[COUNT(layouts)];
    for (size_t i = 0; i < COUNT(layouts); i++)
        tests[i] = (struct CMUnitTest){layouts[i], test_layout, NULL, NULL, (void *)layouts[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
