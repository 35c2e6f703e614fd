/* patch-audit file --deps against the loader's own list. */
#include <string.h>

#include "audit/harness.h"

/* AddressSanitizer otherwise refuses to start beside a preloaded library. */
#define ASAN_ANY_ORDER "ASAN_OPTIONS=verify_asan_link_order=0"

/* The same names lie in several folders, so that each rule picks a different file. */
static int build_libraries(void **state)
{
    int result = enter_scratch(state);
    must(
        "cc -c -fPIC src/calls.c -o library.o; cc -c -fPIC -DPROGRAM src/calls.c -o program.o;"
        "mkdir -p bin one two three; cc -shared library.o -o one/libleaf.so -Wl,-soname,libleaf.so;"
        "cc -shared library.o -o one/libmiddle.so -Wl,--no-as-needed -Lone -lleaf;"
        "cp one/* two; cp one/libleaf.so three;"
        "cc -shared library.o -o three/libmiddle.so -Wl,--no-as-needed -Lone -lleaf"
        " -Wl,--enable-new-dtags,-rpath,'${ORIGIN}'");
    return result;
}

static void link_program(const char *tags, const char *path)
{
    must("cc program.o -o bin/program -Wl,--no-as-needed -Lone -lmiddle -lm -Wl,-rpath-link,one"
         " -Wl,--%s-new-dtags,-rpath,'%s'",
         tags, path);
}

static json_t *agree_with_loader(int status, const char *environment, const char *file)
{
    json_t *report = audit(status, "%s " AUDIT " file --deps --fail-on none %s", environment, file);
    FILE *ours = fopen("ours", "w");
    for (size_t i = 1; i < json_array_size(at(report, "files")); i++)
        fprintf(ours, "%s\n",
                json_string_value(at(json_array_get(at(report, "files"), i), "path")));
    fclose(ours);
    /* Unlike --list, the variable goes on past a missing library. It is given the real file, so
     * that both have the same $ORIGIN. */
    must("loader=" LOADER_OF(
             "%s") ";"
                   "env %s %s $loader %s $(realpath %s) | grep -o '[^[:space:]]*/[^ ]*' | grep -v "
                   "'^[$]' |"
                   "xargs realpath | sort -u >theirs; xargs realpath <ours | sort | diff theirs -",
         file, environment, status ? "LD_TRACE_LOADED_OBJECTS=1" : "", status ? "" : "--list",
         file);
    return report;
}

static void an_rpath_serves_the_whole_tree_and_beats_the_environment(void **state)
{
    link_program("disable", "$ORIGIN/../one");
    json_t *report = agree_with_loader(0, "LD_LIBRARY_PATH=$PWD/two", "bin/program");
    assert_matches(at(report, "files"), "path=*/one/lib*.so", 2);
}

static void a_runpath_serves_only_its_own_file(void **state)
{
    link_program("enable", "$ORIGIN/../one");
    json_t *report = agree_with_loader(2, "", "bin/program");
    assert_matches(at(report, "errors"), "subject=*/libmiddle.so;cause=needs libleaf.so*", 1);
}

static void the_environment_beats_a_runpath(void **state)
{
    link_program("enable", "$ORIGIN/../one");
    json_t *report = agree_with_loader(0, "LD_LIBRARY_PATH=absent:$PWD/two", "bin/program");
    assert_matches(at(report, "files"), "path=*/two/lib*.so", 2);
}

static void a_library_with_a_runpath_ignores_its_loaders_rpath(void **state)
{
    must("mkdir four; cp one/libleaf.so four");
    link_program("disable", "$ORIGIN/../four:$ORIGIN/../three");
    json_t *report = agree_with_loader(0, "", "bin/program");
    assert_matches(at(report, "files"), "path=*/three/lib*.so", 2);
}

static void a_library_for_another_cpu_is_passed_over(void **state)
{
    must("mkdir alien; cp one/libmiddle.so alien;"
         "printf '\\363' | dd of=alien/libmiddle.so bs=1 seek=18 conv=notrunc");
    link_program("disable", "$ORIGIN/../alien:$ORIGIN/../two");
    agree_with_loader(0, "", "bin/program");
}

static void a_copy_for_a_better_cpu_is_preferred(void **state)
{
    must("mkdir -p tuned/glibc-hwcaps/x86-64-v2; cp one/* tuned;"
         "cp one/libleaf.so tuned/glibc-hwcaps/x86-64-v2");
    link_program("disable", "$ORIGIN/../tuned");
    agree_with_loader(0, "", "bin/program");
}

static void a_programs_origin_is_where_its_link_leads(void **state)
{
    link_program("disable", "$ORIGIN/../one");
    must("ln -s bin/program link; ./link || test $? != 127");
    json_t *report = audit(0, AUDIT " file --deps --fail-on none link");
    assert_matches(at(report, "files"), "path=*/one/lib*.so", 2);
}

static void link_against(const char *arguments)
{
    must("cc program.o -o bin/program -Wl,--no-as-needed,-rpath-link,one,-rpath,'$ORIGIN/..' %s",
         arguments);
}

static void older_folders_for_a_cpu_are_tried_where_the_loader_does(void **state)
{
    static const char *const folders[] = {"$(uname -m)", "atomics", "haswell", "tls",
                                          "tls/$(uname -m)"};
    must("mkdir older; cp one/* older");
    link_program("disable", "$ORIGIN/../older");
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        must("mkdir -p older/%s; cp one/libleaf.so older/%s", folders[i], folders[i]);
        agree_with_loader(0, "", "bin/program");
    }
}

static void lib_and_platform_are_the_loaders(void **state)
{
    must("for folder in lib lib64 lib/$(uname -m)-linux-gnu haswell $(uname -m); do"
         " mkdir -p tokens/$folder; cp one/* tokens/$folder; done");
    link_program("disable", "$ORIGIN/../tokens/$LIB");
    agree_with_loader(0, "", "bin/program");
    link_program("disable", "$ORIGIN/../tokens/${PLATFORM}/");
    agree_with_loader(0, "", "bin/program");
}

static void the_environment_may_have_semicolons_and_preloads(void **state)
{
    link_program("enable", "absent");
    agree_with_loader(0, "LD_LIBRARY_PATH='absent;two'", "bin/program");
    json_t *report = agree_with_loader(
        0, "LD_LIBRARY_PATH=two LD_PRELOAD=three/libleaf.so " ASAN_ANY_ORDER, "bin/program");
    assert_matches(at(report, "files"), "path=*two/libleaf.so", 0);
}

static void a_needed_name_may_hold_the_origin(void **state)
{
    must("cc -shared library.o -o libnear.so -Wl,-soname,'$ORIGIN/../libnear.so'");
    link_against("libnear.so");
    assert_matches(at(agree_with_loader(0, "", "bin/program"), "files"), "path=*/libnear.so", 1);
}

static void a_name_that_is_loaded_needs_no_path(void **state)
{
    must(
        "cc -shared library.o -o libfinder.so -Wl,--no-as-needed,-rpath,'$ORIGIN/one' -Lone -lleaf;"
        "cp one/libmiddle.so .");
    link_against("-L. -lfinder -lmiddle");
    agree_with_loader(0, "", "bin/program");
}

static void a_filters_library_is_loaded_and_an_auxiliary_one_may_be_missing(void **state)
{
    must("cc -shared library.o -o libfilter.so -Wl,-F,libmiddle.so,-rpath,'$ORIGIN/three';"
         "cc -shared library.o -o libauxiliary.so -Wl,-f,libabsent.so,-f,libm.so.6");
    link_against("-L. -lfilter -lauxiliary");
    json_t *report = agree_with_loader(0, "", "bin/program");
    assert_matches(at(report, "files"), "path=*/three/lib*.so", 2);
    assert_matches(at(report, "files"), "path=*/libm[.-]*", 1);
}

static void nodefaultlib_leaves_out_the_systems_folders(void **state)
{
    must("cc -shared library.o -o libstrict.so -Wl,--no-as-needed,-z,nodefaultlib -lm"
         " -Wl,--enable-new-dtags,-rpath,absent");
    link_against("-L. -lstrict");
    /* To a loader from another system, the cached libm is in no default folder. */
    bool missing = strstr(run_shell("bin/program").err, "libm.so.6: cannot open") != NULL;
    assert_matches(at(agree_with_loader(missing ? 2 : 0, "", "bin/program"), "errors"),
                   "cause=needs libm.so.6*", missing);
}

static void a_missing_loader_is_an_error(void **state)
{
    must("cc program.o -o orphan -Wl,--dynamic-linker=/absent/ld.so");
    assert_matches(at(audit(2, AUDIT " file --deps orphan"), "errors"), "cause=*/absent/ld.so*", 1);
}

static void real_programs_agree(void **state)
{
    agree_with_loader(0, "", "/bin/ls");
}

static void an_ordinary_program_has_no_finding(void **state)
{
    json_t *report = audit(0, AUDIT " file --deps /bin/true");
    assert_some_match(at(report, "files.2.functions"),
                      "name=munmap;verdict=inline-syscall;finding=null");
    need_program("c++");
    must("echo 'int main() { delete new int; }' >new.cpp; c++ new.cpp -o new");
    assert_matches(at(audit(0, AUDIT " file --deps new"), "files"), "path=*/libstdc++*", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_rpath_serves_the_whole_tree_and_beats_the_environment),
        cmocka_unit_test(a_runpath_serves_only_its_own_file),
        cmocka_unit_test(the_environment_beats_a_runpath),
        cmocka_unit_test(a_library_with_a_runpath_ignores_its_loaders_rpath),
        cmocka_unit_test(a_library_for_another_cpu_is_passed_over),
        cmocka_unit_test(a_copy_for_a_better_cpu_is_preferred),
        cmocka_unit_test(a_programs_origin_is_where_its_link_leads),
        cmocka_unit_test(older_folders_for_a_cpu_are_tried_where_the_loader_does),
        cmocka_unit_test(lib_and_platform_are_the_loaders),
        cmocka_unit_test(the_environment_may_have_semicolons_and_preloads),
        cmocka_unit_test(a_needed_name_may_hold_the_origin),
        cmocka_unit_test(a_name_that_is_loaded_needs_no_path),
        cmocka_unit_test(a_filters_library_is_loaded_and_an_auxiliary_one_may_be_missing),
        cmocka_unit_test(nodefaultlib_leaves_out_the_systems_folders),
        cmocka_unit_test(a_missing_loader_is_an_error),
        cmocka_unit_test(real_programs_agree),
        cmocka_unit_test(an_ordinary_program_has_no_finding),
    };
    return cmocka_run_group_tests(tests, build_libraries, NULL);
}
