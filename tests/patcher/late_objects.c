/* Objects that come and go while hooks are in place. */
#include "marking.h"

static void a_dependency_is_hooked_before_its_constructor(void)
{
    mark("greeting");
    assert_int_equal(constructor_result(load(ELF_FIXTURE("dependent"), RTLD_LAZY)),
                     PROVIDER + MARK);
}

static void a_deep_bound_object_is_hooked_before_its_constructor(void)
{
    mark("greeting");
    assert_int_equal(constructor_result(load(ELF_FIXTURE("caller"), RTLD_LAZY | RTLD_DEEPBIND)),
                     PROVIDER + MARK);
}

static void a_load_from_a_constructor_is_hooked_and_so_is_a_destructor(void)
{
    mark("greeting");
    mark("answer");
    void *outer = load(ELF_FIXTURE("nested"), RTLD_LAZY);
    assert_int_equal(constructor_result(*(void **)find(outer, "inner")), PROVIDER + MARK);
    int result = 0;
    *(int **)find(outer, "destructor_result") = &result;
    unload(outer);
    assert_int_equal(result, PROVIDER + MARK);
}

/* The two callers are the same size, so each takes the address that the other left. */
static void objects_that_reuse_an_address_are_hooked_afresh(void)
{
    mark("greeting");
    mark("answer");
    uint64_t slots = 0;
    for (int round = 0; round < 20; round++) {
        bool other = round % 4 >= 2;
        void *object = load(other ? ELF_FIXTURE("other_caller") : ELF_FIXTURE("caller"), RTLD_LAZY);
        int expected = (other ? OTHER_PROVIDER : PROVIDER) + MARK;
        assert_int_equal(constructor_result(object), expected);
        assert_int_equal(result_of(object, "call"), expected);
        if (round == 0)
            slots = statistics().relocations;
        assert_int_equal(statistics().relocations, slots);
        unload(object);
    }
}

static void hooking_keeps_no_object_loaded(void)
{
    void *object = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    mark("answer");
    assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    unload(object);
    assert_false(is_loaded(ELF_FIXTURE("caller")));
    assert_false(is_loaded(ELF_FIXTURE("provider")));
    close_session(); /* has nothing to restore there */
}

static void a_function_defined_only_later_is_hooked(void)
{
    void *caller = load(ELF_FIXTURE("bare_caller"), RTLD_LAZY);
    mark("answer");
    load(ELF_FIXTURE("provider"), RTLD_LAZY | RTLD_GLOBAL);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
}

static void a_function_made_global_only_later_is_hooked(void)
{
    void *caller = load(ELF_FIXTURE("bare_caller"), RTLD_LAZY);
    load(ELF_FIXTURE("provider"), RTLD_LAZY);
    mark("answer");
    load(ELF_FIXTURE("provider"), RTLD_LAZY | RTLD_GLOBAL | RTLD_NOLOAD);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
}

static void a_definition_that_left_before_the_first_call_is_not_used(void)
{
    void *first = load(ELF_FIXTURE("provider"), RTLD_LAZY | RTLD_GLOBAL);
    void *caller = load(ELF_FIXTURE("bare_caller"), RTLD_LAZY);
    mark("answer");
    unload(first);
    load(ELF_FIXTURE("other_provider"), RTLD_LAZY | RTLD_GLOBAL);
    int expected = is_loaded(ELF_FIXTURE("provider")) ? PROVIDER : OTHER_PROVIDER;
    assert_int_equal(result_of(caller, "call"), expected + MARK);
}

static void a_failed_dlopen_leaves_nothing_behind(void)
{
    mark("answer");
    reltap_statistics before = statistics();
    assert_null(dlopen(ELF_FIXTURE("broken"), RTLD_NOW));
    assert_contains(dlerror(), "missing_variable");
    assert_null(dlopen(ELF_FIXTURE("absent"), RTLD_NOW));
    void *caller = load(ELF_FIXTURE("other_caller"), RTLD_LAZY);
    assert_int_equal(result_of(caller, "call"), OTHER_PROVIDER + MARK);
    assert_int_equal(statistics().objects, before.objects + 2);
    close_session();
    assert_int_equal(result_of(caller, "call"), OTHER_PROVIDER);
}

/* For an object that gives no notice of its loading. */
static void assert_hooked_by_the_next_load(void *object, const struct listener *loads)
{
    load(ELF_FIXTURE("versions"), RTLD_LAZY);
    assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    reltap_event event = only_event(loads, RELTAP_EVENT_LOAD, find(object, "call"));
    if (constructor_result(object) != PROVIDER + MARK) {
        assert_true(event.flags & RELTAP_FLAG_LATE);
        assert_true(statistics().late_objects > 0);
    }
}

static struct listener *mark_both_and_listen(void)
{
    mark("greeting");
    mark("answer");
    return listen_to(RELTAP_EVENT_LOAD, 0);
}

static void an_object_without_start_files_is_hooked_in_time_or_counted_late(void)
{
    load(ELF_FIXTURE("provider"), RTLD_LAZY);
    struct listener *loads = mark_both_and_listen();
    assert_hooked_by_the_next_load(load(ELF_FIXTURE("no_start_files"), RTLD_LAZY), loads);
}

static void *load_apart(void)
{
    void *object = dlmopen(LM_ID_NEWLM, ELF_FIXTURE("caller"), RTLD_LAZY);
    assert_non_null(object);
    return object;
}

static void a_later_namespace_is_hooked_in_time_or_counted_late(void)
{
    struct listener *loads = mark_both_and_listen();
    assert_hooked_by_the_next_load(load_apart(), loads);
}

static void another_namespace_keeps_its_own_definitions(void)
{
    void *ours = load(ELF_FIXTURE("provider"), RTLD_NOW | RTLD_GLOBAL);
    void *apart = load_apart();
    mark("answer");
    assert_int_equal(result_of(apart, "call"), PROVIDER + MARK);
    assert_int_equal(result_of(apart, "answers_given"), 2);
    assert_int_equal(result_of(ours, "answers_given"), 0);
    assert_int_not_equal(object_at(find(apart, "call")).link_namespace, 0);
    unload(apart);
    close_session();
}

static void an_object_unloaded_through_a_saved_pointer_is_hooked_when_it_returns(void)
{
    int (*volatile saved_dlclose)(void *) = dlclose;
    load(ELF_FIXTURE("provider"), RTLD_NOW);
    void *caller = load(ELF_FIXTURE("caller"), RTLD_NOW);
    mark("greeting");
    assert_int_equal(saved_dlclose(caller), 0);
    assert_int_equal(constructor_result(load(ELF_FIXTURE("caller"), RTLD_NOW)), PROVIDER + MARK);
}

static void definitions_unloaded_between_sessions_do_not_use_up_stubs(void)
{
    size_t routes = 0;
    for (int round = 0; round < 20; round++) {
        void *caller = load(ELF_FIXTURE("caller"), RTLD_NOW);
        mark("answer");
        assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
        reltap_object provider = object_at(find(caller, "greeting"));
        close_session();
        unload(caller);
        /* So that it comes back at another address. One page, since qemu-user leaves the object's
         * last one taken, and with large pages may then find no other place. */
        assert_ptr_equal(mmap(provider.address, 1, PROT_NONE, ANONYMOUS, -1, 0), provider.address);
        if (round == 2)
            routes = routes_ever_made();
    }
    assert_int_equal(routes_ever_made(), routes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_dependency_is_hooked_before_its_constructor),
        isolated(a_deep_bound_object_is_hooked_before_its_constructor),
        isolated(a_load_from_a_constructor_is_hooked_and_so_is_a_destructor),
        isolated(objects_that_reuse_an_address_are_hooked_afresh),
        isolated(hooking_keeps_no_object_loaded),
        isolated(a_function_defined_only_later_is_hooked),
        isolated(a_function_made_global_only_later_is_hooked),
        isolated(a_definition_that_left_before_the_first_call_is_not_used),
        isolated(a_failed_dlopen_leaves_nothing_behind),
        isolated(an_object_without_start_files_is_hooked_in_time_or_counted_late),
        isolated(a_later_namespace_is_hooked_in_time_or_counted_late),
        isolated(another_namespace_keeps_its_own_definitions),
        isolated(an_object_unloaded_through_a_saved_pointer_is_hooked_when_it_returns),
        isolated(definitions_unloaded_between_sessions_do_not_use_up_stubs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
