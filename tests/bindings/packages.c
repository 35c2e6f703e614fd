/* The crate and the wheel, built offline outside the checkout against an installed reltap. */
#include "plugins/reports.h"

#define BINDINGS SOURCE_DIR "/bindings/"
#define PYTHON "/usr/bin/python3 -B"
#define INSTALLED                                                                             \
    "export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib:$PWD; " \
    "export LIBRARY_PATH=$PWD CARGO_TARGET_DIR=$PWD/target; "

static void install(void)
{
    succeed("for part in runtime development uring uring_development; do " CMAKE
            " --install " BUILD_DIR
            " --prefix $PWD/prefix --component $part || exit; done; cp -r " BINDINGS "* . && "
            "cp " FIXTURE("ring") " . && ln -s ring.so libring.so");
}

static void the_crate_passes_its_tests(void **state)
{
    if (!have_program("cargo"))
        skip_because("no cargo");
    install();
    const char *out = succeed(INSTALLED "cd rust && cargo test --offline --features uring").out;
    assert_contains(out, "test a_pin_that_nothing_watches_goes_stale ... ok");
    assert_contains(out, "compile fail ... ok");
}

static void a_rust_plugin_needs_no_library_and_counts(void **state)
{
    if (!have_program("cargo"))
        skip_because("no cargo");
    succeed("cp -r " BINDINGS "rust/. . && CARGO_TARGET_DIR=target PKG_CONFIG=false cargo build "
            "--offline --no-default-features --example unmaps && "
            "mv target/debug/examples/libunmaps.so unmaps.so && ! ldd unmaps.so | grep libreltap");
    assert_string_equal(succeed(RUN "--plugin ./unmaps.so " WORKLOAD " known").err,
                        "unmaps: 8 calls, 851968 bytes\n");
    assert_string_equal(succeed(RUN "--plugin ./unmaps.so:from=1t " WORKLOAD " known").err,
                        "unmaps: 0 calls, 0 bytes\n");
}

static void the_wheel_passes_its_tests(void **state)
{
    if (run_shell(PYTHON " -c 'import numpy, setuptools, wheel, pip'").status != 0)
        skip_because("python3 lacks numpy, pip, setuptools or wheel");
    install();
    succeed(PYTHON " -m pip wheel --no-index --no-build-isolation ./python && " PYTHON
                   " -m pip install --no-index --target site reltap-*-py3-none-any.whl && "
                   "rm -r python && test -f site/reltap/py.typed");
    struct outcome tests = succeed(INSTALLED "PYTHONPATH=site " PYTHON " " SOURCE_DIR
                                             "/tests/bindings/test_python.py ./ring.so");
    assert_contains(tests.err, "\nOK\n");
}

static void their_versions_are_the_librarys(void **state)
{
    succeed("cd " BINDINGS " && for file in rust/Cargo.toml python/pyproject.toml; do "
            "grep -x 'version = \"" VERSION "\"' $file || exit; done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_crate_passes_its_tests),
        TEST(a_rust_plugin_needs_no_library_and_counts),
        TEST(the_wheel_passes_its_tests),
        TEST(their_versions_are_the_librarys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
