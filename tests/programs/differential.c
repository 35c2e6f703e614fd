/* Real programs give the same output and exit status without reltap and with it: under the sources
 * `auto` and `all`, with stats, align and signature hooks. Under `auto` a cache is open too. Under
 * `all` that would start threads, which unshare refuses. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HERE SOURCE_DIR "/tests/programs"
#define CPYTHON "/usr/bin/python3 " HERE "/cpython.py "

/* Every process writes its own files. The alignment moves blocks to other size classes. */
#define PLUGINS                                                                             \
    "--plugin stats:file=$PWD/../stats-%%p.json --plugin align:bytes=1024,from=2k "         \
    "--plugin \"trace:events=none,file=$PWD/../trace-%%p.txt,call=ssize_t write(int, ptr, " \
    "size_t),"                                                                              \
    "call=ptr mmap(ptr, size_t, int, int, int, off_t),call=int munmap(ptr, size_t),"        \
    "call=int close(int),call=pid_t fork(void),call=int unshare(int)\""

struct program {
    const char *name;
    const char *needs;     /* a command that succeeds if all is installed */
    const char *allocator; /* to preload, or "" */
    const char *command;
    const char *part; /* of the output, which shows that the program did its work */
};

static struct outcome run(const struct program *program, const char *sources)
{
    char launcher[1024] = "";
    bool caches = sources && !strcmp(sources, "auto");
    if (sources)
        snprintf(launcher, sizeof launcher,
                 "CACHING_WITNESS=$PWD/../hit RELTAP_SOURCES=%s " PATCH_AUDIT " run " PLUGINS " --",
                 sources);
    return run_shell("cd '%s' && rm -rf work hit stats-* trace-* && mkdir work && cd work && "
                     "LD_PRELOAD='%s %s' %s %s </dev/null",
                     scratch_dir(), program->allocator, caches ? FIXTURE("caching") : "", launcher,
                     program->command);
}

static void behaves_the_same(void **state)
{
    static const char *const sources[] = {"auto", "all"};
    const struct program *program = *state;
    if (run_shell("%s", program->needs).status != 0)
        skip_because("this does not work here: %s", program->needs);
    struct outcome plain = run(program, NULL);
    char *expected = strdup(plain.out);
    assert_contains(expected, program->part);
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        struct outcome hooked = run(program, sources[i]);
        if (hooked.status != plain.status || strcmp(hooked.out, expected) != 0)
            fail_msg("status %d and\n%s\nbecame, under %s, status %d and\n%s\n%s", plain.status,
                     expected, sources[i], hooked.status, hooked.out, hooked.err);
        struct outcome traces = run_shell("cd '%s' && cat stats-* | grep -q cause && "
                                          "cat trace-* | grep -q ' call '",
                                          scratch_dir());
        assert_int_equal(traces.status, 0);
        assert_int_equal(run_shell("test -e '%s/hit'", scratch_dir()).status, i > 0);
    }
    free(expected);
}

#define PYTHON(module)                                                              \
    {                                                                               \
        "CPython's " module, "/usr/bin/python3 -c 'import test.test_resource'", "", \
            CPYTHON module, module ": "                                             \
    }
#define CONTAINERS(name, file)                                                  \
    {                                                                           \
        "C++ under " name,                                                      \
            "test -x " PROGRAM("containers") " && test -z \"$(LD_PRELOAD=" file \
                                             " env true 2>&1)\"",               \
            file, PROGRAM("containers"), "child 0x"                             \
    }

/* An argument is a glob for the programs to run. */
int main(int argc, char **argv)
{
    static const struct program programs[] = {
        PYTHON("os"),
        PYTHON("mmap"),
        PYTHON("subprocess"),
        PYTHON("threading"),
        PYTHON("signal"),
        PYTHON("resource"),
        PYTHON("ctypes"),
        {"a library's own system calls", "/usr/bin/python3 -c 'import ctypes'", "",
         "/usr/bin/python3 " HERE "/own_calls.py " FIXTURE("own_calls"), "map_over 0 0\n"},
        {"git", "git --version", "", HERE "/repack.sh", "in-pack: 15\n"},
        {"unshare", "unshare -U true", "", "unshare -U id -u", "\n"},
        {"unshare in a child", "unshare -Ur true", "",
         "/usr/bin/env sh -c 'unshare -Urf id -u; exit 4'", "0\n"},
        CONTAINERS("glibc", ""),
        CONTAINERS("jemalloc", "libjemalloc.so.2"),
        CONTAINERS("tcmalloc", "libtcmalloc_minimal.so.4"),
        CONTAINERS("tcmalloc's debugging build", "libtcmalloc_minimal_debug.so.4"),
        CONTAINERS("mimalloc", "libmimalloc.so"),
    };
    struct CMUnitTest tests[sizeof programs / sizeof *programs];
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        tests[i] = (struct CMUnitTest){programs[i].name, behaves_the_same, NULL, NULL,
                                       (void *)&programs[i]};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
