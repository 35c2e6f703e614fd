/* The clock, threads, scratch files and failure. */
#include "driver.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("reltap-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(3);
}

double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

struct runner {
    pthread_t thread;
    unsigned index;
    double (*work)(unsigned index);
    atomic_uint *absent;
    double result;
};

static void pin_to_nth_cpu(unsigned n)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && n-- == 0) {
            CPU_ZERO(&allowed);
            CPU_SET(cpu, &allowed);
            sched_setaffinity(0, sizeof allowed, &allowed);
            return;
        }
    }
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    pin_to_nth_cpu(runner->index);
    /* Spinning, because a barrier wakes its threads too far apart. */
    atomic_fetch_sub(runner->absent, 1);
    while (atomic_load(runner->absent))
        sched_yield();
    runner->result = runner->work(runner->index);
    return NULL;
}

double bench_threads(unsigned count, double (*work)(unsigned index))
{
    struct runner *runners = calloc(count, sizeof *runners);
    BENCH_REQUIRE(runners);
    atomic_uint absent = count;
    for (unsigned i = 0; i < count; i++) {
        runners[i] = (struct runner){.index = i, .work = work, .absent = &absent};
        BENCH_REQUIRE(pthread_create(&runners[i].thread, NULL, run, &runners[i]) == 0);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(runners[i].thread, NULL);
    /* A mean would meet a core that the host has slowed more often with two threads than one. */
    double first = runners[0].result;
    free(runners);
    return first;
}

static char scratch[PATH_MAX];

void scratch_create(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/reltap-bench.XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(scratch))
        bench_fail("cannot create %s", scratch);
}

const char *bench_scratch(void)
{
    return scratch;
}

static int remove_path(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

void scratch_remove(void)
{
    nftw(scratch, remove_path, 16, FTW_DEPTH | FTW_PHYS);
}
