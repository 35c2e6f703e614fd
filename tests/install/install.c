/* The installed tree, used after it has been moved; and the Debian packages. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "consumer.h"
#include "support/support.h"

#define LIB "moved/" LIBDIR
#define PKG_CONFIG "PKG_CONFIG_PATH=$PWD/" LIB "/pkgconfig pkg-config"

static int install_and_move(void **state)
{
    enter_consumer();
    unsetenv("LD_LIBRARY_PATH");
    must("cmake --install \"$BUILD\" --prefix $PWD/first; mv first moved");
    return 0;
}

static void need_patch_audit(void)
{
    if (access(PATCH_AUDIT, X_OK) != 0)
        skip_because("patch-audit was not built");
}

static void nothing_names_the_old_place_or_the_checkout(void **state)
{
    assert_string_equal(
        must("{ cat " LIB "/pkgconfig/* " LIB "/cmake/reltap/*; find moved -type l -printf '%l\\n';"
             "  find moved -type f '(' -name '*.so*' -o -perm -100 ')' -exec readelf -d {} +;"
             "} >text; grep -F -e $PWD/first -e \"$SOURCE\" -e \"$BUILD\" text || true"),
        "");
}

static void pkg_config_builds_an_embedder_and_a_plugin(void **state)
{
    assert_contains(must("cc embedder.c -o embedder $(" PKG_CONFIG " --cflags --libs reltap);"
                         "cc -shared -fPIC plugin.c -o plugin.so"
                         "  $(" PKG_CONFIG " --cflags --libs reltap-plugin);"
                         "./embedder ./plugin.so"),
                    "version 1 works");
}

static void every_pkg_config_file_links(void **state)
{
    must("echo 'int main(void) { return 0; }' >empty.c; for file in " LIB "/pkgconfig/*.pc; do"
         "  flags=$(" PKG_CONFIG " --cflags --libs $(basename $file .pc));"
         "  cc empty.c -Wl,--no-as-needed $flags; ./a.out; done");
}

static void the_cmake_package_builds_an_embedder_and_a_plugin(void **state)
{
    build_and_run_consumer("package", "-DCMAKE_PREFIX_PATH=$PWD/moved");
    must("readelf -d package/libplugin.so >text; ! grep libreltap text");
    assert_contains(
        must("cmake --build package --target static_embedder;"
             "readelf -d package/static_embedder >text; test -z \"$(grep libreltap text)\";"
             "package/static_embedder package/libplugin.so"),
        "version 1 works");
}

static void patch_audit_runs_a_program_with_the_moved_libraries(void **state)
{
    need_patch_audit();
    const char *text = must("moved/bin/patch-audit run -- cat /proc/self/maps");
    assert_contains(text, "/" LIB "/libreltap.so.1");
    assert_contains(text, "/" LIB "/libreltap-shim.so.1");
    assert_contains(text, "/" LIB "/reltap/stats.so");
    assert_contains(text, "reltap stats: cat");
}

static void a_plugin_put_in_plugindir_is_found_by_name(void **state)
{
    need_patch_audit();
    assert_contains(must("cc -shared -fPIC plugin.c $(" PKG_CONFIG " --cflags reltap-plugin)"
                         "  -o $(" PKG_CONFIG " --variable=plugindir reltap-plugin)/v1.so;"
                         "moved/bin/patch-audit run --plugin v1 -- true"),
                    "the v1 plugin saw the exit");
}

static void the_manual_and_the_completion_are_installed(void **state)
{
    need_patch_audit();
    if (!have_program("scdoc"))
        skip_because("scdoc is not installed");
    assert_contains(must("cat moved/share/man/man3/reltap_cache_put.3"), "reltap_cache_open");
    assert_contains(must("cat moved/share/man/man1/patch-audit.1"), ".TH");
    assert_contains(must("bash -c '. moved/share/bash-completion/completions/patch-audit;"
                         "complete -p patch-audit'"),
                    "patch-audit");
}

#define LMOD "/usr/share/lmod/lmod/init/bash"

static void the_module_gives_the_tools_and_changes_no_job(void **state)
{
    need_patch_audit();
    if (access(LMOD, R_OK) != 0)
        skip_because("Lmod is not installed");
    const char *text =
        must("mkdir -p site/reltap; ln -s $PWD/moved/share/modulefiles/reltap/* site/reltap;"
             "cat >session <<'END'\n"
             ". " LMOD "; module use $PWD/site; env | sort >before; module load reltap\n"
             "env | sort | comm -13 before - | grep -oP '^[A-Z_]+(?==)' |"
             "  grep -vE '^_|LMOD|LOADEDMODULES' | paste -s\n"
             "cc embedder.c -o embedder $(pkg-config --cflags --libs reltap)\n"
             "./embedder ./plugin.so; patch-audit run -- cat /proc/self/maps\n"
             "module unload reltap; hash -r; type patch-audit 2>&1 | grep -c moved || true\n"
             "END\n"
             "env -u MANPATH HOME=$PWD bash -e session");
    assert_contains(text, "CMAKE_PREFIX_PATH\tPATH\tPKG_CONFIG_PATH\n");
    assert_contains(text, "version 1 works");
    assert_contains(text, "/" LIB "/reltap/stats.so");
    assert_contains(text, "\n0\n");
}

static void every_link_in_the_installed_pages_leads_somewhere(void **state)
{
    const char *links =
        must("cd moved/share/doc/reltap; find . -name '*.md' | while read -r page; do"
             "  grep -oP '\\]\\(\\K[^)#: ]+(?=[)#])' $page | while read -r link; do"
             "    test -e ${page%/*}/$link && echo $link || echo dead: $link in $page;"
             "done; done");
    assert_contains(links, "docs/embedding.md\n");
    if (strstr(links, "dead: "))
        fail_msg("%s", strstr(links, "dead: "));
}

static void the_debian_packages_unpack_to_a_working_tree(void **state)
{
    need_patch_audit();
    if (!have_program("dpkg-shlibdeps") || !have_program("file"))
        skip_because("dpkg-dev or file is not installed");
    must("cpack --config \"$BUILD\"/CPackConfig.cmake -B $PWD/debs;"
         "for deb in debs/*.deb; do dpkg-deb -x $deb root; done");
    assert_contains(must("dpkg-deb -f debs/libreltap1_*.deb Depends"), "libffi");
    assert_string_equal(must("dpkg-deb -f debs/libreltap-dev_*.deb Depends | sed 's/ (= [^)]*)//'"),
                        "libreltap1\n");
    assert_contains(must("dpkg-deb -f debs/reltap-tools_*.deb Depends"), "libelf");
    must("for deb in debs/*.deb; do dpkg-deb -c $deb | grep -q /copyright; done");
    assert_contains(must("root/usr/bin/patch-audit run -- cat /proc/self/maps"), "/root/usr/lib");
    must("test -z \"$(grep -r rpath root/usr/lib --include '*.pc')\";"
         "for deb in debs/libreltap1_* debs/libreltap-dev_*; do dpkg-deb -x $deb least; done");
    build_and_run_consumer("debian", "-DCMAKE_PREFIX_PATH=$PWD/least/usr");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_names_the_old_place_or_the_checkout),
        cmocka_unit_test(pkg_config_builds_an_embedder_and_a_plugin),
        cmocka_unit_test(every_pkg_config_file_links),
        cmocka_unit_test(the_cmake_package_builds_an_embedder_and_a_plugin),
        cmocka_unit_test(patch_audit_runs_a_program_with_the_moved_libraries),
        cmocka_unit_test(a_plugin_put_in_plugindir_is_found_by_name),
        cmocka_unit_test(the_manual_and_the_completion_are_installed),
        cmocka_unit_test(the_module_gives_the_tools_and_changes_no_job),
        cmocka_unit_test(every_link_in_the_installed_pages_leads_somewhere),
        cmocka_unit_test(the_debian_packages_unpack_to_a_working_tree),
    };
    return cmocka_run_group_tests(tests, install_and_move, NULL);
}
