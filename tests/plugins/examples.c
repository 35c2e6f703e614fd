/* Runs the examples of plugins and of embedding. */
#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* Both sides become lines of "READ WRITTEN PATH", for the files in the test's folder. */
static void assert_io_agrees_with_strace(const char *command)
{
    char script[2048];
    snprintf(script, sizeof script,
             "strace -f -qq -y -s0 -e read,write,pread64,pwrite64 -o ../calls " RUN
             "--plugin " BUILT "io/io.so -- %s 2>../log && "
             "awk -v here=$PWD/ 'index($6, here) == 1 { print $2, $4, $6 }' ../log | sort",
             command);
    char *counted = strdup(succeed(script).out);
    const char *traced =
        succeed("awk -F '[<>]' -v here=$PWD/ 'index($2, here) == 1 { bytes = $0; sub(/.*= /, \"\", "
                "bytes); "
                "  if (bytes + 0 > 0) { seen[$2]; sum[$2, $1 ~ /write/] += bytes } } "
                "END { for (path in seen) print sum[path, 0] + 0, sum[path, 1] + 0, path }' "
                "../calls | sort")
            .out;
    assert_true(strlen(traced) > 0);
    assert_string_equal(counted, traced);
    free(counted);
}

static void the_io_profiler_agrees_with_strace(void **state)
{
    if (!have_program("strace") || !have_program("sqlite3"))
        skip_because("no strace or no sqlite3");
    succeed("mkdir -p work/files && cd work && for n in 1 500 9000; do seq $n >files/$n; done");
    assert_int_equal(chdir("work"), 0);
    assert_io_agrees_with_strace("tar cf files.tar files");
    assert_io_agrees_with_strace("tar xf files.tar");
    assert_io_agrees_with_strace(
        "sort --parallel=1 -S 200k -T $PWD -o sorted files/500 files/9000");
    assert_io_agrees_with_strace(
        "sqlite3 db 'create table t(x); insert into t select randomblob(999) "
        "from generate_series(1, 500); delete from t where rowid % 2'");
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
    succeed("cd " BUILD_DIR " && LD_LIBRARY_PATH=lib PYTHONPATH=" SOURCE_DIR "/bindings/python "
            "python3 -B -c 'import os, reltap; session = reltap.Session(); os.chdir(\"/\"); "
            "session.load_plugin(\"align\")'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_template_builds_from_the_installed_headers_alone),
        TEST(the_leak_profiler_gives_exact_totals),
        TEST(the_io_profiler_agrees_with_strace),
        TEST(c_embeds_it),
        TEST(python_embeds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
