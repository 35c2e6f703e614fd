/* A program that defines __gmon_start__ itself, as one built with -pg does, and so takes the notice
 * that objects give before their constructors. */
#include "marking.h"

__attribute__((visibility("default"))) void start_profiling(void) __asm__("__gmon_start__");
void start_profiling(void)
{
}

static void with_sites_a_later_object_is_still_hooked_before_its_constructor(void)
{
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    mark("greeting");
    assert_int_equal(constructor_result(load(ELF_FIXTURE("caller"), RTLD_LAZY)), PROVIDER + MARK);
}

static void without_sites_it_is_counted_late_and_what_it_released_is_a_gap(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    struct listener *listener = listen_to_watched();
    char *address = watched_pages(listener, 1);
    load_and_unmap(address, page);
    assert_false(coverage_of(listener->subscription).cacheable); /* which is its next chance */
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, address).cause, RELTAP_CAUSE_GAP);
    assert_int_equal(statistics().late_objects, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(with_sites_a_later_object_is_still_hooked_before_its_constructor),
        isolated(without_sites_it_is_counted_late_and_what_it_released_is_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
