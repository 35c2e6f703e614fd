/* The heap group: whole runs of two jobs under the heap plugin, under heaptrack, and alone. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PROFILED(options) BUILD_DIR "/bin/patch-audit run --plugin heap:file=profile" options " -- "

/* What is put before the job, and the file that it must leave. */
struct tool {
    const char *command, *result;
};

static double milliseconds_under(const void *argument)
{
    const struct tool *tool = argument;
    char line[4096];
    BENCH_REQUIRE(system("rm -f profile*") == 0);
    snprintf(line, sizeof line, "%s $JOB <job.sql >log 2>&1 && test -s %s", tool->command,
             tool->result);
    double start = bench_now();
    if (system(line) != 0)
        bench_fail("'%s' failed with JOB=%s", line, getenv("JOB"));
    return (bench_now() - start) / 1e6;
}

static bool have_heaptrack(const void *unused)
{
    return system("command -v heaptrack >/dev/null") == 0;
}

static void measure_job(const char *name, const char *job)
{
    static const struct tool exact = {PROFILED(""), "profile"};
    static const struct tool sampled = {PROFILED(",sample=512k"), "profile"};
    static const struct tool theirs = {"heaptrack --raw -o profile", "profile.*"};
    static const struct tool alone = {"", "job.sql"};
    setenv("JOB", job, 1);
    struct bench_measure all = {
        .peers = {{"heap", .sample = milliseconds_under, .argument = &exact},
                  {"heaptrack --raw", have_heaptrack, milliseconds_under, .argument = &theirs},
                  {"heap", .sample = milliseconds_under, .argument = &sampled},
                  {"unhooked", .sample = milliseconds_under, .argument = &alone}},
        .rounds = 15,
    };
    bench_sample(&all);
    char title[128];
    snprintf(title, sizeof title, "%s, every allocation", name);
    bench_report(&(struct bench_measure){.name = title,
                                         .unit = "ms",
                                         .peers = {all.peers[0], all.peers[1], all.peers[3]},
                                         .against = "heaptrack --raw",
                                         .at_most = 0.5});
    snprintf(title, sizeof title, "%s, sample=512k", name);
    bench_report(&(struct bench_measure){.name = title,
                                         .unit = "ms",
                                         .peers = {all.peers[2], all.peers[3]},
                                         .against = "unhooked",
                                         .at_most = 1.05});
}

void bench_group(void)
{
    BENCH_REQUIRE(chdir(bench_scratch()) == 0);
    FILE *script = fopen("job.sql", "w");
    BENCH_REQUIRE(script);
    fprintf(script,
            "create table t(a, b); create index i on t(b);"
            "with recursive n(x) as (select 1 union all select x + 1 from n where x < %d)"
            " insert into t select x, hex(x * x) || printf('%%08d', x) from n;"
            "select count(distinct upper(b)), sum(length(replace(b, '3', 'xy'))) from t;\n",
            bench_is_quick() ? 1000 : 100000);
    BENCH_REQUIRE(fclose(script) == 0);
    if (system("command -v sqlite3 >/dev/null") == 0)
        measure_job("sqlite3", "sqlite3 -bail -init /dev/null :memory:");
    BENCH_REQUIRE(symlink(INDEXER, "indexer") == 0);
    measure_job("C++ with 2 threads", bench_is_quick() ? "./indexer 1" : "./indexer 30");
}
