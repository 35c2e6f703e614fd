/* A hook passes each call on to what that caller would have reached without it. */
#include "marking.h"

/* Each test runs three times, with the hook meeting the slots in each of their states. */
static enum { UNBOUND, BOUND, LOADED_LATER } timing;

static void *load_marked(const char *path, int flags, const char *symbol)
{
    if (timing == LOADED_LATER)
        mark(symbol);
    void *object = load(path, flags | (timing == BOUND ? RTLD_NOW : RTLD_LAZY));
    if (timing != LOADED_LATER)
        mark(symbol);
    return object;
}

static void each_symbol_version_reaches_its_own_definition(void)
{
    void *caller = load_marked(ELF_FIXTURE("versions_caller"), 0, "edition");
    assert_int_equal(result_of(caller, "call_old"), 1 + MARK);
    assert_int_equal(result_of(caller, "call_default"), 2 + MARK);
}

/* The loader gives it the oldest version, though dlsym would give the default one. */
static void an_unversioned_import_reaches_the_oldest_version(void)
{
    load(ELF_FIXTURE("versions"), RTLD_NOW | RTLD_GLOBAL);
    void *caller = load_marked(ELF_FIXTURE("unversioned_caller"), 0, "edition");
    assert_int_equal(result_of(caller, "call_default"), 1 + MARK);
    close_session();
    assert_int_equal(result_of(caller, "call_default"), 1);
}

static void an_ifunc_reaches_what_its_resolver_chose(void)
{
    void *caller = load_marked(ELF_FIXTURE("versions_caller"), 0, "chosen");
    assert_int_equal(result_of(caller, "call_chosen"), 3 + MARK);
}

static void local_scopes_keep_their_own_definitions(void)
{
    void *first = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    void *second = load_marked(ELF_FIXTURE("other_caller"), 0, "answer");
    assert_int_equal(result_of(first, "call"), PROVIDER + MARK);
    assert_int_equal(result_of(second, "call"), OTHER_PROVIDER + MARK);
}

static void the_global_scope_beats_a_dependency(void)
{
    load(ELF_FIXTURE("provider"), RTLD_NOW | RTLD_GLOBAL);
    void *caller = load_marked(ELF_FIXTURE("other_caller"), 0, "answer");
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
}

static void a_deep_bound_object_keeps_its_private_definition(void)
{
    load(ELF_FIXTURE("provider"), RTLD_NOW | RTLD_GLOBAL);
    void *caller = load_marked(ELF_FIXTURE("other_caller"), RTLD_DEEPBIND, "answer");
    assert_int_equal(result_of(caller, "call"), OTHER_PROVIDER + MARK);
}

static void a_missing_weak_function_stays_null(void)
{
    load(ELF_FIXTURE("provider"), RTLD_NOW | RTLD_GLOBAL);
    void *caller = load_marked(ELF_FIXTURE("bare_caller"), 0, "defined_nowhere");
    assert_int_equal(result_of(caller, "has_weak_function"), 0);
}

/* Binding to an object keeps it loaded, also once the slot is lazy again. */
static void a_definition_in_use_is_not_unloaded(void)
{
    void *provider = load(ELF_FIXTURE("provider"), RTLD_NOW | RTLD_GLOBAL);
    void *caller = load_marked(ELF_FIXTURE("bare_caller"), 0, "answer");
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
    unload(provider);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
    close_session();
    assert_int_equal(result_of(caller, "call"), PROVIDER);
}

static void pointers_in_data_are_hooked(void)
{
    void *object = load_marked(ELF_FIXTURE("pointers"), 0, "answer");
    int_fn (*address_taken)(void) = find(object, "address_taken");
    assert_int_equal((*(int_fn *)find(object, "writable"))(0), PROVIDER + MARK);
    assert_int_equal((*(int_fn *)find(object, "constant"))(0), PROVIDER + MARK);
    assert_int_equal(address_taken()(0), PROVIDER + MARK);
    assert_ptr_equal(address_taken(), *(int_fn *)find(object, "constant"));
}

static void odd_pointers_in_data_keep_working(void)
{
    char *answer = find(load(ELF_FIXTURE("provider"), RTLD_NOW), "answer");
    void *object = load_marked(ELF_FIXTURE("pointers"), 0, "answer");
    assert_ptr_equal(*(char **)find(object, "with_addend"), answer + 4);
    assert_int_equal(result_of(object, "call_packed") % MARK, PROVIDER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(each_symbol_version_reaches_its_own_definition),
        isolated(an_unversioned_import_reaches_the_oldest_version),
        isolated(an_ifunc_reaches_what_its_resolver_chose),
        isolated(local_scopes_keep_their_own_definitions),
        isolated(the_global_scope_beats_a_dependency),
        isolated(a_deep_bound_object_keeps_its_private_definition),
        isolated(a_missing_weak_function_stays_null),
        isolated(a_definition_in_use_is_not_unloaded),
        isolated(pointers_in_data_are_hooked),
        isolated(odd_pointers_in_data_keep_working),
    };
    static const char *const names[] = {"unbound slots", "bound slots", "loaded later"};
    int failed = 0;
    for (timing = UNBOUND; timing <= LOADED_LATER; timing++) {
        print_message("%s\n", names[timing]);
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
