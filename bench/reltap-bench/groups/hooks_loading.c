/* The hooks group: starting in a process with many objects, and loading one more. */
#include "hooks.h"

#include "bench.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { FEW = 300, MANY = 3000, DLOPEN_ROUNDS = 61, IDLE_THREADS = 3 };

static unsigned loaded;
static void *newest;

static const char *copy_path(unsigned index)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/filler%u.so", bench_scratch(), index);
    return path;
}

/* The loader takes two names for one file as one object, so links would not do. */
static void write_copies(unsigned count)
{
    static char image[1 << 20];
    int file = open(FILLER, O_RDONLY);
    BENCH_REQUIRE(file >= 0);
    ssize_t size = read(file, image, sizeof image);
    BENCH_REQUIRE(size > 0 && (size_t)size < sizeof image);
    close(file);
    for (unsigned i = 0; i < count; i++) {
        file = creat(copy_path(i), 0700);
        BENCH_REQUIRE(file >= 0 && write(file, image, (size_t)size) == size);
        close(file);
    }
}

/* Returns the microseconds that it took. */
static double load_one(void)
{
    const char *path = copy_path(loaded++);
    double start = bench_now();
    newest = dlopen(path, RTLD_LAZY);
    double end = bench_now();
    if (!newest)
        bench_fail("%s", dlerror());
    return (end - start) / 1e3;
}

static void load_up_to(unsigned count)
{
    while (loaded < count)
        load_one();
}

static bool load_few(const void *name)
{
    load_up_to(FEW);
    return true;
}

static void *idle(void *unused)
{
    pause();
    return NULL;
}

static bool load_few_beside_threads(const void *name)
{
    pthread_t thread;
    for (int i = 0; i < IDLE_THREADS; i++)
        BENCH_REQUIRE(pthread_create(&thread, NULL, idle, NULL) == 0);
    return load_few(name);
}

/* Loading the monitor counts too, because UCX patches from a constructor. */
static double time_start(const void *name)
{
    double start = bench_now();
    if (!start_monitor(name))
        return NAN;
    double end = bench_now();
    require_heard(dlsym(newest, "filler_unmap"));
    return (end - start) / 1e6;
}

static void measure_start(const char *name, bool (*prepare)(const void *))
{
    bench_run(&(struct bench_measure){.name = name,
                                      .unit = "ms",
                                      .peers = {{"reltap", prepare, time_start, "reltap", 0},
                                                {"UCX GOT mode", prepare, time_start, "ucx-got", 0},
                                                {"Open MPI", prepare, time_start, "ompi", 0}},
                                      .rounds = 15,
                                      .fresh = true,
                                      .against = "UCX GOT mode",
                                      .at_most = 0.3});
}

static double time_dlopen(const void *name)
{
    double time = load_one();
    require_heard(dlsym(newest, "filler_unmap"));
    return time;
}

/* The peers inherit the objects. UCX's GOT mode is timed apart, since each of its rounds would
 * empty the CPU's caches for whichever peer came next. */
static void measure_dlopen(const char *name, unsigned objects)
{
    load_up_to(objects);
    struct bench_measure measure = {.name = name,
                                    .unit = "us",
                                    .peers = {{"reltap", start_monitor, time_dlopen, "reltap", 0},
                                              {"unhooked", start_monitor, time_dlopen, NULL, 0},
                                              {"Open MPI", start_monitor, time_dlopen, "ompi", 0}},
                                    .rounds = DLOPEN_ROUNDS,
                                    .against = "unhooked",
                                    .at_most = 1.3};
    struct bench_measure apart = {
        .peers = {{"UCX GOT mode", start_monitor, time_dlopen, "ucx-got", 0}},
        .rounds = objects > FEW ? 1 : 5};
    bench_sample(&measure);
    bench_sample(&apart);
    measure.peers[3] = apart.peers[0];
    bench_report(&measure);
}

void measure_loading(void)
{
    write_copies(MANY + DLOPEN_ROUNDS);
    measure_start("load and start with 300 objects", load_few);
    measure_start("load and start with 300 objects and other threads", load_few_beside_threads);
    measure_dlopen("dlopen with 300 objects", FEW);
    measure_dlopen("dlopen with 3,000 objects", MANY);
}
