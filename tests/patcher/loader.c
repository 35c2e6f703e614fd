/* The loader's calls answer as they do unhooked, but that dlsym's pointers are hooked too. */
#include "marking.h"

static void *opener;

static void hook_everything(void)
{
    opener = load(ELF_FIXTURE("opener"), RTLD_LAZY);
    listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_LOAD | RELTAP_EVENT_UNLOAD, 0);
    mark("answer");
    mark("edition");
}

static void *open_from_opener(const char *name)
{
    return ((void *(*)(const char *))find(opener, "open_from_here"))(name);
}

static int_fn look_up_from_opener(void *handle, const char *name)
{
    int_fn function =
        ((void *(*)(void *, const char *))find(opener, "look_up_from_here"))(handle, name);
    assert_non_null(function);
    return function;
}

static void dlopen_searches_its_callers_runpath(void)
{
    hook_everything();
    assert_null(dlopen("elf_tucked_away.so", RTLD_LAZY));
    assert_non_null(open_from_opener("elf_tucked_away.so"));
}

static void origin_is_the_folder_of_dlopens_caller(void)
{
    hook_everything();
    assert_non_null(open_from_opener("$ORIGIN/tucked_away/elf_tucked_away.so"));
}

static void rtld_next_starts_after_the_caller(void)
{
    hook_everything();
    assert_int_equal(look_up_from_opener(RTLD_NEXT, "greeting")(0), OTHER_PROVIDER);
    mark("greeting");
    assert_int_equal(look_up_from_opener(RTLD_NEXT, "greeting")(0), OTHER_PROVIDER + MARK);
}

/* The calls that it passes on have been through the hook already. */
static void an_interposer_is_given_the_real_function(void)
{
    hook_everything();
    assert_int_equal(look_up_from_opener(RTLD_NEXT, "answer")(0), OTHER_PROVIDER);
}

static void rtld_default_searches_the_callers_scope(void)
{
    hook_everything();
    assert_null(dlsym(RTLD_DEFAULT, "answer"));
    assert_int_equal(look_up_from_opener(RTLD_DEFAULT, "greeting")(0), OTHER_PROVIDER);
    assert_int_equal(look_up_from_opener(RTLD_DEFAULT, "answer")(0), -1 + MARK);
}

static void dlvsym_gives_each_version_hooked(void)
{
    hook_everything();
    int_fn (*look_up)(void *, const char *, const char *) =
        find(opener, "look_up_version_from_here");
    assert_int_equal(look_up(opener, "edition", "FIRST")(0), 1 + MARK);
    assert_int_equal(look_up(RTLD_NEXT, "edition", "SECOND")(0), 2 + MARK);
    assert_null(look_up(opener, "edition", "THIRD"));
    assert_contains(dlerror(), "THIRD");
}

static void a_pointer_from_dlsym_outlives_its_hook(void)
{
    void *provider = load(ELF_FIXTURE("provider"), RTLD_LAZY);
    reltap_hook *hook = mark("answer");
    int_fn answer = find(provider, "answer");
    assert_ptr_equal(answer, find(provider, "answer"));
    assert_int_equal(answer(0), PROVIDER + MARK);
    assert_ok(reltap_remove_hook(hook));
    assert_int_equal(answer(0), PROVIDER);
    close_session();
    mark("greeting"); /* must not be given the stub that is still in use */
    find(provider, "greeting");
    assert_int_equal(answer(0), PROVIDER);
}

static void dlsym_leaves_data_alone(void)
{
    void *caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    void *variable = find(caller, "constructor_got");
    mark("constructor_got");
    assert_ptr_equal(find(caller, "constructor_got"), variable);
    assert_int_equal(constructor_result(caller), PROVIDER);
}

static void dlsym_of_the_mmap_family_gives_libcs_own_code(void)
{
    static const char *const family[] = {"mmap", "munmap", "mremap", "madvise", "brk", "shmdt"};
    void *unhooked[COUNT(family)];
    for (size_t i = 0; i < COUNT(family); i++)
        unhooked[i] = find(RTLD_DEFAULT, family[i]);
    hook_everything();
    for (size_t i = 0; i < COUNT(family); i++)
        assert_ptr_equal(find(RTLD_DEFAULT, family[i]), unhooked[i]);
}

static void dlerror_tells_only_of_the_programs_own_failures(void)
{
    mark("defined_nowhere");
    hook_everything();
    assert_null(dlerror());
    load(ELF_FIXTURE("bare_caller"), RTLD_LAZY);
    assert_null(dlerror());
    assert_non_null(dlsym(opener, "answer"));
    assert_null(dlerror());
    assert_null(dlsym(opener, "defined_nowhere"));
    assert_contains(dlerror(), "defined_nowhere");
    assert_null(dlerror());
}

static void a_first_call_disturbs_neither_dlerror_nor_errno(void)
{
    int_fn call = find(load(ELF_FIXTURE("caller"), RTLD_LAZY), "call");
    mark("answer");
    assert_null(dlopen("no-such-library.so", RTLD_LAZY));
    errno = EXDEV;
    assert_int_equal(call(0), PROVIDER + MARK);
    assert_int_equal(errno, EXDEV);
    const char *message = dlerror();
    assert_non_null(message);
    assert_contains(message, "no-such-library.so");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(dlopen_searches_its_callers_runpath),
        isolated(origin_is_the_folder_of_dlopens_caller),
        isolated(rtld_next_starts_after_the_caller),
        isolated(an_interposer_is_given_the_real_function),
        isolated(rtld_default_searches_the_callers_scope),
        isolated(dlvsym_gives_each_version_hooked),
        isolated(a_pointer_from_dlsym_outlives_its_hook),
        isolated(dlsym_leaves_data_alone),
        isolated(dlsym_of_the_mmap_family_gives_libcs_own_code),
        isolated(dlerror_tells_only_of_the_programs_own_failures),
        isolated(a_first_call_disturbs_neither_dlerror_nor_errno),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
