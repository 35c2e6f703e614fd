/* Building from source: inside another project, and on machines that lack something. */
#include "consumer.h"
#include "support/support.h"

static int copy_sources(void **state)
{
    enter_consumer();
    must("mkdir reltap; tar c -C \"$SOURCE\" --exclude target " SOURCE_FILES " | tar x -C reltap");
    return 0;
}

static void add_subdirectory_builds_no_tests_and_leaves_the_parent_alone(void **state)
{
    build_and_run_consumer("inside", "-DHOW=subdirectory");
    assert_contains(must("cd inside; ctest -N"), "Total Tests: 0");
    assert_string_equal(must("cd inside; find . -name tests -o -name examples -o -name bench"
                             "  -o -name 'CPack*' -o -name compile_commands.json"),
                        "");
    must("cmake --install inside --prefix $PWD/nothing; test ! -e nothing");
}

static void fetch_content_takes_a_git_url(void **state)
{
    if (!have_program("git"))
        skip_because("git is not installed");
    must("export GIT_CONFIG_GLOBAL=/dev/null; cd reltap; git init -qb main; git add -A;"
         "git -c user.name=test -c user.email=test@localhost commit -qm sources");
    build_and_run_consumer("fetched", "-DHOW=git -DRELTAP_URL=file://$PWD/reltap");
    assert_string_equal(must("cmake --build fetched >log; cd fetched/_deps/reltap-build;"
                             "find . -type f -path './[bl]i[nb]/*' | sed 's/[.]so.*//' | sort"),
                        "./lib/libreltap\n./lib/libreltap-shim\n");
    assert_contains(must("cd fetched; ctest -N"), "Total Tests: 0");
}

static void absent_optional_dependencies_drop_their_parts(void **state)
{
    const char *text =
        must("mkdir only; cp $(pkg-config --variable=pcfiledir libffi)/libffi.pc only;"
             "PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$PWD/only"
             "  cmake -S reltap -B least -DCMAKE_BUILD_TYPE=None;"
             "cmake --build least; cmake --install least --prefix $PWD/little");
    assert_contains(text, "leaving out patch-audit: needs libelf, jansson");
    assert_contains(text, "leaving out the tests: needs cmocka");
    assert_contains(text, "reltap/stats.so");
    build_and_run_consumer("small", "-DCMAKE_PREFIX_PATH=$PWD/little");
}

static void a_part_can_be_required_or_left_out(void **state)
{
    struct outcome outcome =
        run_shell("mkdir bare; cp $(pkg-config --variable=pcfiledir libffi)/libffi.pc bare;"
                  "PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$PWD/bare cmake -S reltap -B required"
                  "  -DRELTAP_TESTS=OFF -DRELTAP_WITH_VERBS=on -DRELTAP_WITH_ATTACH=yes"
                  "  -DRELTAP_WITH_URNIG=ON");
    assert_int_not_equal(outcome.status, 0);
    assert_contains(outcome.err,
                    "RELTAP_WITH_VERBS is ON, and the verbs registrar needs libibverbs");
    assert_contains(outcome.err, "patch-audit needs libelf");
    assert_contains(outcome.err, "RELTAP_WITH_URNIG names no part");
    must("cmake -S reltap -B without -DRELTAP_TESTS=OFF -DRELTAP_WITH_TOOLS=OFF;"
         "cmake --build without --target help >targets; grep -q reltap_preload targets;"
         "test -z \"$(grep patch-audit targets)\"");
}

static void a_compiler_or_linker_that_was_missing_is_looked_for_again(void **state)
{
    if (!have_program("c++"))
        skip_because("there is no C++ compiler");
    must("cmake -S reltap -B later -DCMAKE_CXX_COMPILER=NOTFOUND -DRELTAP_HAVE_bfd=");
    assert_contains(must("grep ^CMAKE_CXX_COMPILER: later/CMakeCache.txt"), "=/");
    assert_contains(must("grep ^RELTAP_HAVE_bfd: later/CMakeCache.txt"), "=1");
}

static void another_cpu_is_told_which_file_to_add(void **state)
{
    struct outcome outcome = run_shell(
        "cmake -S reltap -B other -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=riscv64");
    assert_int_not_equal(outcome.status, 0);
    assert_contains(outcome.err, "src/patcher/arch/riscv64/");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(add_subdirectory_builds_no_tests_and_leaves_the_parent_alone),
        cmocka_unit_test(fetch_content_takes_a_git_url),
        cmocka_unit_test(absent_optional_dependencies_drop_their_parts),
        cmocka_unit_test(a_part_can_be_required_or_left_out),
        cmocka_unit_test(a_compiler_or_linker_that_was_missing_is_looked_for_again),
        cmocka_unit_test(another_cpu_is_told_which_file_to_add),
    };
    return cmocka_run_group_tests(tests, copy_sources, NULL);
}
