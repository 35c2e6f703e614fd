/* The audit group: patch-audit on the system's libraries, and on a process with many objects. */
#include "bench.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATCH_AUDIT BUILD_DIR "/bin/patch-audit"

enum { OBJECTS = 1000 };

struct command {
    const char *line;
    int worst_status; /* that still means that it did its work */
};

static double milliseconds_of(const void *argument)
{
    const struct command *command = argument;
    double start = bench_now();
    int status = system(command->line);
    double end = bench_now();
    if (!WIFEXITED(status) || WEXITSTATUS(status) > command->worst_status)
        bench_fail("'%s' failed", command->line);
    return (end - start) / 1e6;
}

static void run_once(const char *line)
{
    milliseconds_of(&(struct command){line, 0});
}

static bool have_readelf(const void *unused)
{
    return system("command -v readelf >/dev/null") == 0;
}

/* readelf is handed the very files that patch-audit has to find for itself. */
static void measure_file(void)
{
    Dl_info libc;
    char path[PATH_MAX];
    BENCH_REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));
    BENCH_REQUIRE(realpath(libc.dli_fname, path));
    /* The whole folder takes readelf many seconds. */
    setenv("FOLDER", bench_is_quick() ? bench_scratch() : dirname(path), 1);
    run_once(PATCH_AUDIT " file --format json \"$FOLDER\" 2>/dev/null |"
                         "sed -n 's/^ *\"path\": \"\\(.*\\)\",$/\\1/p' >files; test -s files");
    static const struct command ours = {PATCH_AUDIT " file \"$FOLDER\" >/dev/null 2>&1", 2};
    static const struct command theirs = {"xargs -d '\\n' readelf -r <files >/dev/null 2>&1", 123};
    bench_run(&(struct bench_measure){
        .name = "file on the system's library folder",
        .unit = "ms",
        .peers = {{"patch-audit", .sample = milliseconds_of, .argument = &ours},
                  {"readelf -r", have_readelf, milliseconds_of, .argument = &theirs}},
        .against = "readelf -r",
        .at_most = 1,
    });
}

/* The process that takes the samples is the one inspected. */
static bool load_objects(const void *unused)
{
    char text[32];
    for (int i = 0; i < OBJECTS; i++) {
        snprintf(text, sizeof text, "./audited%d.so", i);
        if (!dlopen(text, RTLD_NOW))
            bench_fail("%s", dlerror());
    }
    snprintf(text, sizeof text, "%d", getpid());
    setenv("SUBJECT", text, 1);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    return true;
}

static void measure_pid(const char *name, const char *line)
{
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ms",
        .peers = {{"patch-audit", load_objects, milliseconds_of,
                   .argument = &(struct command){line, 0}}},
        .rounds = 5,
        .at_most = 1000,
    });
}

void bench_group(void)
{
    char line[PATH_MAX];
    BENCH_REQUIRE(chdir(bench_scratch()) == 0);
    snprintf(line, sizeof line,
             "seq -f audited%%g.so 0 %d | xargs -n 200 sh -c 'tee \"$@\" <\"$0\" >/dev/null' '%s'",
             OBJECTS - 1, FILLER);
    run_once(line);
    measure_pid("pid with 1,000 objects", PATCH_AUDIT " pid $SUBJECT >/dev/null");
    measure_pid("pid --code all with 1,000 objects",
                PATCH_AUDIT " pid --code all $SUBJECT >/dev/null");
    measure_file();
}
