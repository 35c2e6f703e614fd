/* patch-audit file --deps against ldd. */
#include "audit/harness.h"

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

static json_t *agree_with_ldd(int status, const char *environment, const char *file)
{
    json_t *report = audit(status, "%s " AUDIT " file --deps --fail-on none %s", environment, file);
    FILE *ours = fopen("ours", "w");
    for (size_t i = 1; i < json_array_size(at(report, "files")); i++)
        fprintf(ours, "%s\n",
                json_string_value(at(json_array_get(at(report, "files"), i), "path")));
    fclose(ours);
    must("%s ldd %s | grep -o '[^[:space:]]*/[^ ]*' | xargs realpath | sort >theirs;"
         "xargs realpath <ours | sort | diff theirs -",
         environment, file);
    return report;
}

static void an_rpath_serves_the_whole_tree_and_beats_the_environment(void **state)
{
    link_program("disable", "$ORIGIN/../one");
    json_t *report = agree_with_ldd(0, "LD_LIBRARY_PATH=$PWD/two", "bin/program");
    assert_matches(at(report, "files"), "path=*/one/lib*.so", 2);
}

static void a_runpath_serves_only_its_own_file(void **state)
{
    link_program("enable", "$ORIGIN/../one");
    json_t *report = agree_with_ldd(2, "", "bin/program");
    assert_matches(at(report, "errors"), "subject=*/libmiddle.so;cause=needs libleaf.so*", 1);
}

static void the_environment_beats_a_runpath(void **state)
{
    link_program("enable", "$ORIGIN/../one");
    json_t *report = agree_with_ldd(0, "LD_LIBRARY_PATH=absent:$PWD/two", "bin/program");
    assert_matches(at(report, "files"), "path=*/two/lib*.so", 2);
}

static void a_library_with_a_runpath_ignores_its_loaders_rpath(void **state)
{
    must("mkdir four; cp one/libleaf.so four");
    link_program("disable", "$ORIGIN/../four:$ORIGIN/../three");
    json_t *report = agree_with_ldd(0, "", "bin/program");
    assert_matches(at(report, "files"), "path=*/three/lib*.so", 2);
}

static void a_library_for_another_cpu_is_passed_over(void **state)
{
    must("mkdir alien; cp one/libmiddle.so alien;"
         "printf '\\363' | dd of=alien/libmiddle.so bs=1 seek=18 conv=notrunc");
    link_program("disable", "$ORIGIN/../alien:$ORIGIN/../two");
    agree_with_ldd(0, "", "bin/program");
}

static void a_copy_for_a_better_cpu_is_preferred(void **state)
{
    must("mkdir -p tuned/glibc-hwcaps/x86-64-v2; cp one/* tuned;"
         "cp one/libleaf.so tuned/glibc-hwcaps/x86-64-v2");
    link_program("disable", "$ORIGIN/../tuned");
    agree_with_ldd(0, "", "bin/program");
}

static void a_programs_origin_is_where_its_link_leads(void **state)
{
    link_program("disable", "$ORIGIN/../one");
    must("ln -s bin/program link; ./link || test $? != 127");
    json_t *report = audit(0, AUDIT " file --deps --fail-on none link");
    assert_matches(at(report, "files"), "path=*/one/lib*.so", 2);
}

static void real_programs_agree(void **state)
{
    agree_with_ldd(0, "", "/bin/ls");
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
        cmocka_unit_test(real_programs_agree),
    };
    return cmocka_run_group_tests(tests, build_libraries, NULL);
}
