/* The RPM packages, built from an archive of the sources and used where they are unpacked. */
#include "consumer.h"
#include "support/support.h"

/* The build needs are named as RHEL has them, so they are not checked. -O0 saves time. */
static int build_packages(void **state)
{
    enter_consumer();
    must("tar czf reltap-" VERSION ".tar.gz -C \"$SOURCE\" --transform 's,^,reltap-" VERSION "/,'"
         "  --exclude target " SOURCE_FILES ";"
         "rpmbuild -tb --nodeps -D \"_topdir $PWD/top\" -D 'optflags -O0' reltap-*.tar.gz;"
         "mv top/RPMS/*/*.rpm .");
    return 0;
}

static void the_library_and_its_headers_need_no_devices_library(void **state)
{
    const char *needs = must("rpm -qpR reltap-libs-1*.rpm reltap-devel-1*.rpm >text;"
                             "test -z \"$(grep -E 'fabric|verbs|uring|libelf' text)\"; cat text");
    assert_contains(needs, "libffi");
    must("mkdir least; for package in reltap-libs-1*.rpm reltap-devel-1*.rpm; do"
         "  rpm2cpio $package | cpio -idD least; done");
    build_and_run_consumer("built", "-Dreltap_DIR=$(echo $PWD/least/usr/lib*/cmake/reltap)");
}

static void patch_audit_runs_from_the_packages(void **state)
{
    must("mkdir all; for package in *.rpm; do rpm2cpio $package | cpio -idD all; done;"
         "test -z \"$(grep -r rpath all/usr/lib*/pkgconfig)\"");
    const char *text = must("all/usr/bin/patch-audit run -- cat /proc/self/maps");
    assert_contains(text, "/all/usr/lib64/reltap/stats.so");
    assert_contains(text, "reltap stats: cat");
}

static void rpmlint_finds_nothing(void **state)
{
    assert_contains(must("rpmlint -r \"$SOURCE\"/packaging/rpm/reltap.rpmlintrc"
                         "  \"$SOURCE\"/packaging/rpm/reltap.spec *.rpm"),
                    " 0 errors, 0 warnings");
}

static void the_conda_recipe_has_this_version_too(void **state)
{
    assert_contains(must("cat \"$SOURCE\"/packaging/conda/recipe.yaml"), "version: " VERSION "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_and_its_headers_need_no_devices_library),
        cmocka_unit_test(patch_audit_runs_from_the_packages),
        cmocka_unit_test(rpmlint_finds_nothing),
        cmocka_unit_test(the_conda_recipe_has_this_version_too),
    };
    if (!have_program("rpmbuild") || !have_program("rpmlint")) {
        say_skipped("rpmbuild or rpmlint is not installed");
        return 77;
    }
    return cmocka_run_group_tests(tests, build_packages, NULL);
}
