/* What must hold on every glibc. Nothing here skips. */
#include "harness/listener.h"

#include <gnu/libc-version.h>
#include <stdlib.h>

static void site_is_on_and_enough_to_cache(void **state)
{
    setenv("RELTAP_SOURCES", "reloc,site", 1);
    struct listener *listener = listen_to_releases();
    reltap_coverage coverage = coverage_of(listener->subscription);
    print_message("glibc %s: %s\n", gnu_get_libc_version(), coverage.reason);
    assert_int_equal(coverage.sources, RELTAP_SOURCE_RELOC | RELTAP_SOURCE_SITE);
    assert_true(coverage.cacheable);

    /* Only a site hears the munmap inside free. */
    char *block = malloc(64 << 20);
    char *volatile inside = block + (1 << 20);
    assert_non_null(block);
    free(block);
    assert_int_equal(releases_of(listener, inside), 1);
    close_session();
}

int main(void)
{
    const char *wanted = getenv("RELTAP_TEST_GLIBC");
    if (wanted && strcmp(wanted, gnu_get_libc_version()) != 0) {
        fprintf(stderr, "scripts/glibc chose %s, but this is %s\n", wanted, gnu_get_libc_version());
        return 1;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(site_is_on_and_enough_to_cache)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
