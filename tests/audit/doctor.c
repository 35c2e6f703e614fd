/* patch-audit doctor. */
#include <stdlib.h>
#include <sys/prctl.h>

#include "audit/harness.h"

#define WAYS "settings.0.ways"
#define HEARD "outcome=[sl][ea][et][ne]" /* seen or late */

static bool has_kernel_source(void)
{
    return !count_matches(at(audit(0, AUDIT " doctor"), "findings"),
                          "kind=source-denied;detail=kernel*");
}

static void the_default_hears_all_but_generated_code(void **state)
{
    json_t *report = audit(0, AUDIT " doctor");
    assert_matches(at(report, "settings"), "sources=auto;coverage.cacheable=true", 1);
    assert_matches(at(report, WAYS), "outcome=missed", 1);
    assert_matches(at(report, WAYS), "group=inline;outcome=missed", 1);
    assert_matches(at(report, WAYS), "group=inline;outcome=seen;source=site", 1);
    assert_matches(at(report, WAYS), "group=imported;outcome=seen;source=reloc", 8);
    assert_matches(at(report, WAYS), "group=libc;outcome=seen;source=site", 3);
    assert_matches(at(report, WAYS), "group=allocator;outcome=seen;source=site", 3);
    assert_matches(at(report, WAYS), "group=file;outcome=seen", 2);
    assert_contains(must(AUDIT " doctor"), "RELEASED BY");
}

static void relocations_alone_are_not_enough_to_cache(void **state)
{
    json_t *report = audit(1, "RELTAP_SOURCES=reloc " AUDIT " doctor");
    assert_matches(at(report, "findings"), "kind=not-cacheable;detail=?*", 1);
    assert_matches(at(report, "findings"), "kind=missed-release", 0);
    assert_matches(at(report, WAYS), "group=libc;outcome=missed", 3);
    assert_matches(at(report, WAYS), "group=allocator;outcome=seen;source=reloc", 3);
    assert_matches(at(report, "settings.2.ways"), "group=libc;outcome=seen", 3);
}

static void no_source_hears_nothing(void **state)
{
    assert_matches(at(audit(1, "RELTAP_SOURCES=none " AUDIT " doctor"), WAYS), HEARD, 0);
}

static void all_sources_hear_everything(void **state)
{
    if (!has_kernel_source())
        skip_because("userfaultfd is denied here");
    json_t *ways = at(audit(0, "RELTAP_SOURCES=all " AUDIT " doctor"), WAYS);
    assert_matches(ways, HEARD, json_array_size(ways));
    assert_matches(ways, "group=inline;outcome=late;source=kernel", 1);
}

static void check_under_mdwe(void *unused)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0) {
        say_skipped("this kernel lacks MDWE");
        _Exit(77);
    }
    json_t *report = audit(1, AUDIT " doctor --fail-on source-denied");
    assert_matches(at(report, "findings"), "kind=source-denied;detail=site: *;remedy=*MDWE*", 1);
    assert_matches(at(report, "findings"), "kind=missed-release", 0);
    assert_matches(at(report, WAYS), "source=site", 0);
    assert_matches(at(report, "settings.2.ways"), "name=saved pointer*;outcome=missed", 1);
    if (!count_matches(at(report, "findings"), "detail=kernel*"))
        assert_matches(at(report, WAYS), "name=saved pointer*;outcome=late;source=kernel", 1);
}

static void under_mdwe_the_kernel_stands_in_for_the_sites(void **state)
{
    in_child(check_under_mdwe, NULL, 200);
}

static void it_can_be_tried_beside_an_allocator_or_an_interposer(void **state)
{
    static const char *const names[] = {"libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                        "libucs.so.0"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        need_library(names[i]);
        json_t *report = audit(0, AUDIT " doctor --preload %s", names[i]);
        assert_matches(at(report, WAYS), "name=free of a large block;outcome=seen", 1);
        assert_matches(at(report, WAYS), "name=saved pointer*;outcome=seen", 1);
    }
}

static void the_preload_reaches_the_trials(void **state)
{
    must("echo 'int shmdt(void *p) { return *(volatile int *)0; }' | cc -shared -fPIC -xc - -o "
         "bad.so");
    json_t *report = audit(1, AUDIT " doctor --preload ./bad.so");
    assert_some_match(at(report, "findings"), "kind=missed-release;detail=shmdt: crashed*");
}

static void bad_settings_are_errors(void **state)
{
    assert_matches(at(audit(2, AUDIT " doctor --preload ./absent.so"), "errors"),
                   "cause=./absent.so cannot be preloaded", 1);
    assert_matches(at(audit(2, "RELTAP_SOURCES=nonsense " AUDIT " doctor"), "errors"),
                   "cause=*nonsense*", 1);
}

static void libfabric_is_found_and_its_import_tried(void **state)
{
    need_library("libfabric.so.1");
    need_file(BUILD_DIR "/lib/reltap/libfabric.so");
    json_t *report = audit(0, AUDIT " doctor --fail-on no-import");
    assert_true(json_is_true(at(report, "libfabric.import")));
    assert_contains(json_string_value(at(report, "libfabric.path")), "/libfabric.so.1");
    report = audit(1, "FI_MR_CACHE_MONITOR=disabled " AUDIT " doctor --fail-on no-import");
    assert_matches(at(report, "findings"), "kind=no-import;detail=*FI_MR_CACHE_MONITOR*", 1);
    must("echo 'int fi_version(void) { return 0x1000d; }' |"
         "cc -shared -fPIC -xc - -o libfabric.so.1 -Wl,-soname,libfabric.so.1");
    report = audit(1, "LD_LIBRARY_PATH=. " AUDIT " doctor --fail-on no-import");
    assert_string_equal(json_string_value(at(report, "libfabric.version")), "1.13");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_hears_all_but_generated_code),
        cmocka_unit_test(relocations_alone_are_not_enough_to_cache),
        cmocka_unit_test(no_source_hears_nothing),
        cmocka_unit_test(all_sources_hear_everything),
        cmocka_unit_test(under_mdwe_the_kernel_stands_in_for_the_sites),
        cmocka_unit_test(it_can_be_tried_beside_an_allocator_or_an_interposer),
        cmocka_unit_test(the_preload_reaches_the_trials),
        cmocka_unit_test(bad_settings_are_errors),
        cmocka_unit_test(libfabric_is_found_and_its_import_tried),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
