#include "consumer.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/support.h"

const char *must(const char *script)
{
    struct outcome outcome = run_shell("exec 2>&1; set -e; %s", script);
    if (outcome.status != 0) {
        fprintf(stderr, "%s\n%s", script, outcome.out);
        fail_msg("exit status %d", outcome.status);
    }
    return outcome.out;
}

void enter_consumer(void)
{
    assert_int_equal(chdir(scratch_dir()), 0);
    assert_int_equal(setenv("SOURCE", SOURCE_DIR, 1), 0);
    assert_int_equal(setenv("BUILD", BUILD_DIR, 1), 0);
    must("cp \"$SOURCE\"/tests/install/consumer/* \"$SOURCE\"/tests/abi/v1/*.c .");
}

void build_and_run_consumer(const char *folder, const char *options)
{
    char script[1024];
    snprintf(script, sizeof script,
             "b=%s; cmake -B $b %s; cmake --build $b --target embedder plugin;"
             "$b/embedder $b/libplugin.so",
             folder, options);
    assert_contains(must(script), "version 1 works");
}
