/* Whole gets and puts with real pins, which are io_uring's fixed buffers for either cache. */
#include "cache.h"

#include <liburing.h>
#include <reltap/uring.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* More buffers than regions, used in turn, make each get evict one and pin another. */
enum { REGIONS = 16, BUFFERS = 4 * REGIONS, BATCHES = 11 };

struct load {
    const struct contender *contender; /* NULL to pin and unpin with no cache */
    size_t length;
    bool shared; /* then there is one buffer, which hits */
};

static char *buffers[BUFFERS];

static bool prepare(const void *argument)
{
    static struct io_uring ring;
    const struct load *load = argument;
    reltap_uring *uring;
    if (io_uring_queue_init(1, &ring, 0) || reltap_uring_open(&ring, NULL, &uring))
        return false;
    pinning = (struct pinning){reltap_uring_register, reltap_uring_deregister, uring};
    size_t stride = load->length + (size_t)getpagesize(), count = load->shared ? 1 : BUFFERS;
    char *memory = mmap(NULL, count * stride, PROT_READ | PROT_WRITE,
                        (load->shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
    BENCH_REQUIRE(memory != MAP_FAILED);
    memset(memory, 1, count * stride);
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] = memory + i % count * stride;
    return !load->contender || load->contender->open(REGIONS);
}

static void pin_and_unpin_all(size_t length)
{
    for (size_t i = 0; i < BUFFERS; i++) {
        reltap_region region = {.size = sizeof region, .address = buffers[i], .length = length};
        BENCH_REQUIRE(pinning.pin(&region, pinning.data) == 0);
        pinning.unpin(&region, pinning.data);
    }
}

static double sample(const void *argument)
{
    const struct load *load = argument;
    unsigned long before = registrations;
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = bench_now();
        if (load->contender)
            load->contender->use_all(0, buffers, BUFFERS, load->length);
        else
            pin_and_unpin_all(load->length);
        times[batch] = (bench_now() - start) / BUFFERS;
    }
    BENCH_REQUIRE(!load->contender ||
                  registrations == (load->shared ? 1 : before + (unsigned long)BATCHES * BUFFERS));
    return bench_median(times, BATCHES);
}

static struct bench_peer peer(const char *name, const struct load *load)
{
    return (struct bench_peer){name, prepare, sample, load, 0};
}

static void measure_miss(const char *name, size_t length)
{
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {peer("reltap", &(struct load){&ours, length, false}),
                  peer("ucs_rcache", &(struct load){&theirs, length, false}),
                  peer("no cache", &(struct load){NULL, length, false})},
        .rounds = 61,
        .against = "ucs_rcache",
        .at_most = 1.05});
}

void measure_real_pins(void)
{
    measure_miss("miss (get + put) that pins a page and unpins one", (size_t)getpagesize());
    measure_miss("miss (get + put) that pins 64 KiB and unpins 64 KiB", 64 << 10);
    bench_run(
        &(struct bench_measure){.name = "hit (get + put) on 1 MiB of shared memory",
                                .unit = "ns",
                                .peers = {peer("reltap", &(struct load){&ours, 1 << 20, true}),
                                          peer("no cache", &(struct load){NULL, 1 << 20, true})},
                                .rounds = 21,
                                .against = "no cache",
                                .at_most = 0.5});
}
