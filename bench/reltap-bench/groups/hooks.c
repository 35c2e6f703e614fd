/* The hooks group: what monitoring adds to a release, and what watching costs. */
#include "hooks.h"

#include "adapters/load.h"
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

enum { WARM_UP = 3, LANES = 2, CACHE_LINES = 128 };

static size_t page;
static struct adapter monitor;
static void *volatile last_reported;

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

static char *reserve(size_t length)
{
    char *address = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    BENCH_REQUIRE(address != MAP_FAILED);
    return address;
}

static char *watch(char *address, size_t length)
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

/* Instructions. */

static void unmap_page(void *address)
{
    munmap(address, page);
}

/* Counts the last of a few calls, when symbols are bound and every path has been taken. */
static double count_unmap(char *pages)
{
    for (size_t i = 0; i < WARM_UP; i++)
        unmap_page(pages + i * page);
    last_reported = NULL;
    return bench_instructions(unmap_page, pages + WARM_UP * page);
}

static double count_delivered(const void *name)
{
    char *pages = reserve((WARM_UP + 1) * page);
    for (size_t i = 0; i <= WARM_UP; i++)
        watch(pages + i * page, page);
    double count = count_unmap(pages);
    BENCH_REQUIRE(!name || last_reported == pages + WARM_UP * page);
    return count;
}

/* Unmaps pages that lie among `watches` watched ones, which are 64 pages apart. */
static double count_unwatched(size_t watches)
{
    const size_t stride = 64 * page;
    char *area = reserve(watches * stride);
    for (size_t i = 0; i < watches; i++)
        watch(area + i * stride, page);
    double count = count_unmap(area + watches / 2 * stride + stride / 2);
    require_heard(munmap);
    return count;
}

static double count_beside_one_watch(const void *name)
{
    return count_unwatched(1);
}

static double count_beside_many_watches(const void *name)
{
    return count_unwatched(10000);
}

static void measure_instructions(const char *name, double (*count)(const void *), double at_most)
{
    struct bench_measure measure = {.name = name,
                                    .unit = "instructions",
                                    .peers = {{"reltap", start_monitor, count, "reltap", 0},
                                              {"Open MPI", start_monitor, count, "ompi", 0},
                                              {"UCX", start_monitor, count, "ucx", 0},
                                              {"unhooked", start_monitor, count, NULL, 0}},
                                    .against = "Open MPI",
                                    .at_most = at_most};
    bench_sample(&measure);
    struct bench_peer *unhooked = &measure.peers[3];
    for (struct bench_peer *peer = measure.peers; peer < unhooked; peer++)
        peer->value -= unhooked->value;
    unhooked->name = NULL;
    bench_report(&measure);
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
#if defined(__x86_64__)
    long number = SYS_madvise;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(address), "S"(page), "d"((long)MADV_DONTNEED)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = SYS_madvise, x2 __asm__("x2") = MADV_DONTNEED;
    register uintptr_t x0 __asm__("x0") = (uintptr_t)address, x1 __asm__("x1") = page;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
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
        .fresh = true,
        .against = "1 GiB",
        .at_most = 1.5});
}

void bench_group(void)
{
    page = (size_t)sysconf(_SC_PAGESIZE);
    measure_instructions("added to a munmap that is delivered", count_delivered, 1);
    measure_instructions("added to a munmap that is not watched", count_beside_one_watch, 0.6);
    measure_instructions("added to a munmap that is not watched, among 10,000 watches",
                         count_beside_many_watches, 0);
    measure_threads();
    measure_loading();
    measure_watching();
}
