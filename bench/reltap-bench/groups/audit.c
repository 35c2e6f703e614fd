/* The audit group: patch-audit on the system's libraries, a process with many objects, and the
 * records of many ranks. */
#include "bench.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATCH_AUDIT BUILD_DIR "/bin/patch-audit"

#define CACHE(name)                                                                               \
    "{\"cache\":\"" name "\",\"state\":\"told\",\"releases\":3,\"detail\":\"it has hooks of its " \
    "own\",\"missed\":3,\"missed_registered\":0,\"missed_by\":[{\"object\":\"/opt/solver\","      \
    "\"missed\":3,\"missed_registered\":0}]}"
#define RECORD                                                                                 \
    "{\"record\":\"reltap rank\",\"schema_version\":1,\"job\":\"%d\",\"step\":\"0\",\"host\":" \
    "\"n%d\",\"pid\":%d,\"rank\":%d,\"size\":100,\"program\":\"solver\",\"mpi\":true,\"end\":" \
    "\"exit\",\"caches\":[" CACHE("Open MPI") "," CACHE("UCX") "]}\n"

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

/* A thousand jobs of a hundred ranks, beside merely reading their files. */
static void measure_report(void)
{
    BENCH_REQUIRE(mkdir("records", 0700) == 0);
    for (int i = 0; i < (bench_is_quick() ? 200 : 100000); i++) {
        char name[32];
        snprintf(name, sizeof name, "records/%d", i);
        FILE *file = fopen(name, "w");
        BENCH_REQUIRE(file);
        fprintf(file, RECORD, i / 100, i / 50, i, i % 100);
        fclose(file);
    }
    static const struct command ours = {PATCH_AUDIT " report records >/dev/null", 0};
    static const struct command theirs = {"find records -type f | xargs cat >/dev/null", 0};
    bench_run(&(struct bench_measure){
        .name = "report on 100,000 records",
        .unit = "ms",
        .peers = {{"patch-audit", .sample = milliseconds_of, .argument = &ours},
                  {"cat", .sample = milliseconds_of, .argument = &theirs}},
        .against = "cat",
        .at_most = 5,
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
    measure_report();
}
