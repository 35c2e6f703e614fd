/* The hooks group: what monitoring adds to a release, and what watching costs. */
#include "hooks.h"

#include "adapters/load.h"
#include "base/sys.h"
#include "bench.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GIB ((size_t)1 << 30)
#define TIB ((size_t)1 << 40)

enum { LANES = 2, CACHE_LINES = 128 };

size_t page;
void *volatile last_reported;
static struct adapter monitor;

static void remember(void *address, size_t length)
{
    last_reported = address;
}

static bool start_with(const char *name, release_fn on_release)
{
    if (!name)
        return true;
    if (!adapter_load(&monitor, name))
        return false;
    BENCH_REQUIRE(monitor.start(on_release) == 0);
    return true;
}

bool start_monitor(const void *name)
{
    return start_with(name, remember);
}

char *reserve(size_t length)
{
    char *address = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    BENCH_REQUIRE(address != MAP_FAILED);
    return address;
}

char *watch(char *address, size_t length)
{
    BENCH_REQUIRE(!monitor.watch || monitor.watch(address, length) == 0);
    return address;
}

void require_heard(int (*unmap)(void *, size_t))
{
    char *address = watch(reserve(page), page);
    last_reported = NULL;
    BENCH_REQUIRE(unmap(address, page) == 0);
    BENCH_REQUIRE(!monitor.start || last_reported == address);
}

/* Time. Each thread discards a page of its own, over and over. */

static char *lane_pages[LANES];
static struct {
    _Alignas(CACHE_LINES) volatile unsigned long heard;
} lanes[LANES];

static void count_by_lane(void *address, size_t length)
{
    for (int lane = 0; lane < LANES; lane++)
        if (address == lane_pages[lane])
            lanes[lane].heard++;
}

/* Two threads contend for the address space inside the kernel, by far more than any monitor adds,
 * and by more the closer their calls come. So seccomp answers the call before it gets that far. */
static void short_circuit_discards(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO), /* with no errno, a success */
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){sizeof steps / sizeof *steps, steps});
}

static bool prepare_lanes(const void *name)
{
    if (!start_with(name, count_by_lane))
        return false;
    for (int lane = 0; lane < LANES; lane++) {
        lane_pages[lane] = reserve(3 * page) + page;
        BENCH_REQUIRE(mprotect(lane_pages[lane], page, PROT_READ | PROT_WRITE) == 0);
        watch(lane_pages[lane], page);
    }
    short_circuit_discards();
    return true;
}

static void discard_unseen(const char *address)
{
    sys3(SYS_madvise, (long)address, (long)page, MADV_DONTNEED);
}

static double time_lane(unsigned lane)
{
    enum { PAIRS = 31, CALLS = 100 };
    char *address = lane_pages[lane];
    double added[PAIRS];
    lanes[lane].heard = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
        double start = bench_now();
        for (int i = 0; i < CALLS; i++)
            madvise(address, page, MADV_DONTNEED);
        double middle = bench_now();
        for (int i = 0; i < CALLS; i++)
            discard_unseen(address);
        added[pair] = ((middle - start) - (bench_now() - middle)) / CALLS;
    }
    BENCH_REQUIRE(lanes[lane].heard >= (unsigned long)PAIRS * CALLS);
    return bench_median(added, PAIRS);
}

static double time_one_thread(const void *name)
{
    return bench_threads(1, time_lane);
}

static double time_two_threads(const void *name)
{
    return bench_threads(2, time_lane);
}

static void measure_threads(void)
{
    bench_run(&(struct bench_measure){
        .name = "time added to a madvise that is delivered",
        .unit = "ns",
        .peers = {{"reltap, 2 threads", prepare_lanes, time_two_threads, "reltap", 0},
                  {"reltap, 1 thread", prepare_lanes, time_one_thread, "reltap", 0},
                  {"Open MPI, 2 threads", prepare_lanes, time_two_threads, "ompi", 0},
                  {"Open MPI, 1 thread", prepare_lanes, time_one_thread, "ompi", 0},
                  {"UCX, 2 threads", prepare_lanes, time_two_threads, "ucx", 0},
                  {"UCX, 1 thread", prepare_lanes, time_one_thread, "ucx", 0}},
        .rounds = 101,
        .against = "reltap, 1 thread",
        .at_most = 1.2});
}

/* Watching. The ranges start two pages apart, in address space that need not be mapped. */

struct ranges {
    size_t count, length;
};

static bool start_reltap(const void *ranges)
{
    bool started = start_monitor("reltap");
    require_heard(munmap);
    return started;
}

static double time_watches(const void *argument)
{
    const struct ranges *ranges = argument;
    double start = bench_now();
    for (size_t i = 0; i < ranges->count; i++)
        watch((char *)TIB + 2 * i * page, ranges->length);
    return (bench_now() - start) / (double)ranges->count;
}

static double resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    BENCH_REQUIRE(file && fgets(line, sizeof line, file) && strchr(line, ' '));
    fclose(file);
    return strtod(strchr(line, ' '), NULL) * (double)page;
}

static double weigh_watches(const void *ranges)
{
    double before = resident_bytes();
    time_watches(ranges);
    return (resident_bytes() - before) / (double)((const struct ranges *)ranges)->count;
}

static void measure_watching(void)
{
    const struct ranges million = {1000000, page}, huge = {100000, TIB};
    bench_run(
        &(struct bench_measure){.name = "resident memory for each of 1 million watched pages",
                                .unit = "bytes",
                                .peers = {{"reltap", start_reltap, weigh_watches, &million, 0}},
                                .at_most = 127});
    bench_run(&(struct bench_measure){
        .name = "resident memory for each of 100,000 watched ranges of 1 TiB",
        .unit = "bytes",
        .peers = {{"reltap", start_reltap, weigh_watches, &huge, 0}},
        .at_most = 127});
    bench_run(&(struct bench_measure){
        .name = "time to watch a range",
        .unit = "ns",
        .peers = {{"1 TiB", start_reltap, time_watches, &(struct ranges){2000, TIB}, 0},
                  {"1 GiB", start_reltap, time_watches, &(struct ranges){2000, GIB}, 0},
                  {"1 page", start_reltap, time_watches, &(struct ranges){2000, page}, 0}},
        .rounds = 15,
        .fresh = true});
}

void bench_group(void)
{
    page = (size_t)sysconf(_SC_PAGESIZE);
    measure_instructions();
    measure_threads();
    measure_loading();
    measure_watching();
}
