/* Runs the examples of plugins and of embedding. */
#include "reports.h"

#define EXAMPLES SOURCE_DIR "/examples/"
#define BUILT BUILD_DIR "/examples/"

static void the_template_builds_from_the_installed_headers_alone(void **state)
{
    succeed("for part in runtime development uring verbs ofi transport; do " CMAKE
            " --install " BUILD_DIR
            " --prefix $PWD/prefix --component $part || exit; done; cp -r " EXAMPLES "template .");
    succeed("CC=" CC " " CMAKE " -S template -B out -DCMAKE_PREFIX_PATH=$PWD/prefix && " CMAKE
            " --build out && rm -r prefix && ! ldd out/template.so | grep libreltap");
    const char *log =
        succeed("RELTAP_PLUGIN_PATH=out " RUN "--plugin template:from=128k " WORKLOAD " known").err;
    assert_string_equal(log, "template: 5 large releases\n");
    assert_string_equal(succeed(BUILT "embed/load_plugin out/template.so:from=1t").err,
                        "template: 0 large releases\n");
}

static void the_leak_profiler_gives_exact_totals(void **state)
{
    const char *log = succeed(RUN "--plugin " BUILT "leaks/leaks.so " WORKLOAD
                                  " leak burst child 2>&1 | grep plugin_workload | cut -d/ -f1")
                          .out;
    assert_string_equal(log, "leaks: 3852 bytes in 5 blocks from \n"
                             "leaks: 3852 bytes in 5 blocks from \n");
}

static void the_rust_plugin_counts(void **state)
{
    if (run_shell("rustc --version").status != 0)
        skip_because("no rustc");
    succeed("rustc --edition 2021 --crate-type cdylib -O -C panic=abort -D warnings " EXAMPLES
            "rust/unmaps.rs -o unmaps.so");
    assert_string_equal(succeed(RUN "--plugin ./unmaps.so " WORKLOAD " known").err,
                        "unmaps: 8 calls, 851968 bytes\n");
}

static void c_embeds_it(void **state)
{
    assert_string_equal(succeed(BUILT "embed/embed").out, "64 MiB released\n");
    assert_string_equal(succeed(BUILT "embed/load_plugin align:bytes=1k").out,
                        "loaded: asked for bytes=1024,from=12288\n");
}

/* By a relative name, and then it changes folder: the library must still find its plugins. */
static void python_embeds_it(void **state)
{
    if (!have_program("python3"))
        skip_because("no python3");
    const char *out =
        succeed("cd " BUILD_DIR " && python3 " EXAMPLES "python/embed.py lib/libreltap.so.1").out;
    assert_contains(out, "munmap: 3 calls, 3145728 bytes from ");
    assert_contains(out, "about to unlink stats.json\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_template_builds_from_the_installed_headers_alone),
        TEST(the_leak_profiler_gives_exact_totals),
        TEST(the_rust_plugin_counts),
        TEST(c_embeds_it),
        TEST(python_embeds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
