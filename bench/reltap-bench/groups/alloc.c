/* The alloc group: what allocation events and a typed hook add to a call, and what it costs to
 * put hooks in. */
#include "adapters/load.h"
#include "bench.h"

#include <dlfcn.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCK = 64 };

static reltap_session *session;

/* The subscriber is empty but for this, which is set only to show that it is called. */
static volatile bool counting;
static volatile unsigned long heard;

static void on_event(const reltap_event *event, void *data)
{
    if (counting)
        heard++;
}

static void allocate_and_free(void *unused)
{
    void *block = malloc(BLOCK);
    __asm__ volatile("" : : "r"(block) : "memory");
    free(block);
}

static bool subscribe(const void *unused)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE,
                                              .callback = on_event};
    if (reltap_open(NULL, &session) || reltap_subscribe(session, &options, NULL))
        bench_fail("%s", reltap_error());
    counting = true;
    allocate_and_free(NULL);
    counting = false;
    BENCH_REQUIRE(heard == 2);
    return true;
}

static void ignore(void *address, size_t length)
{
}

static bool start_adapter(const void *name)
{
    struct adapter adapter;
    if (!adapter_load(&adapter, name))
        return false;
    BENCH_REQUIRE(adapter.start(ignore) == 0);
    return true;
}

static double time_pairs(unsigned thread)
{
    enum { BATCHES = 21, PAIRS = 2000 };
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = bench_now();
        for (int i = 0; i < PAIRS; i++)
            allocate_and_free(NULL);
        times[batch] = (bench_now() - start) / PAIRS;
    }
    return bench_median(times, BATCHES);
}

static unsigned threads;

static double time_threads(const void *unused)
{
    return bench_threads(threads, time_pairs);
}

static void measure_time(const char *name, unsigned count)
{
    threads = count;
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {{"reltap", subscribe, time_threads, NULL, 0},
                  {"unhooked", NULL, time_threads, NULL, 0},
                  {"UCX GOT mode", start_adapter, time_threads, "ucx-got", 0}},
        .rounds = 61,
        .against = "unhooked",
        .at_most = 2.5});
}

static double count_warm(void (*call)(void *))
{
    call(NULL);
    return bench_instructions(call, NULL);
}

static double count_pair(const void *unused)
{
    return count_warm(allocate_and_free);
}

static void call_getppid(void *unused)
{
    getppid();
}

static pid_t pass_on(const reltap_link *link)
{
    heard++;
    return ((pid_t(*)(void))link->next)();
}

static pid_t (*next_getppid)(void);

static pid_t pass_on_exactly(void)
{
    heard++;
    return next_getppid();
}

/* What the hook's own body takes is included. */
static double count_added_by_hook(const void *next)
{
    const reltap_hook_options options = {.size = sizeof options,
                                         .symbol = "getppid",
                                         .next = (reltap_function *)next,
                                         .function = next ? (reltap_function)pass_on_exactly
                                                          : (reltap_function)pass_on};
    double unhooked = count_warm(call_getppid);
    if (reltap_open(NULL, &session) || reltap_add_hook(session, &options, NULL))
        bench_fail("%s", reltap_error());
    double hooked = count_warm(call_getppid);
    BENCH_REQUIRE(heard == 2);
    return hooked - unhooked;
}

static void before(reltap_call *call, void *data)
{
    heard++;
}

static bool by_signature;

static int hook_name(size_t number, reltap_hook **hook)
{
    char text[48];
    snprintf(text, sizeof text, by_signature ? "int MPI_f%zu(void)" : "MPI_f%zu", number);
    const reltap_hook_options typed = {
        .size = sizeof typed, .symbol = text, .function = (reltap_function)pass_on};
    const reltap_signature_options signature = {
        .size = sizeof signature, .signature = text, .before = before};
    return by_signature ? reltap_add_signature_hook(session, &signature, hook)
                        : reltap_add_hook(session, &typed, hook);
}

/* Removing the oldest first is the worst order for a list. */
static double time_names(const void *how_many)
{
    static reltap_hook *hooks[10000];
    size_t count = (size_t)how_many;
    void *library = dlopen(NAMES_LIBRARY, RTLD_NOW);
    int (*const *slots)(void) = library ? dlsym(library, "slots") : NULL;
    BENCH_REQUIRE(slots && reltap_open(NULL, &session) == 0);
    double start = bench_now();
    for (size_t i = 0; i < count; i++)
        BENCH_REQUIRE(hook_name(i, &hooks[i]) == 0 && slots[i]() == 7 && heard == i + 1);
    for (size_t i = 0; i < count; i++)
        BENCH_REQUIRE(reltap_remove_hook(hooks[i]) == 0);
    return (bench_now() - start) / 1e3 / (double)count;
}

static void measure_names(const char *name, bool signatures)
{
    by_signature = signatures;
    bench_run(
        &(struct bench_measure){.name = name,
                                .unit = "us",
                                .peers = {{"10,000 names", NULL, time_names, (void *)10000, 0},
                                          {"1,000 names", NULL, time_names, (void *)1000, 0}},
                                .rounds = 7,
                                .fresh = true,
                                .against = "1,000 names",
                                .at_most = 1.5});
}

void bench_group(void)
{
    measure_time("malloc + free with an empty subscriber, 1 thread", 1);
    measure_time("malloc + free with an empty subscriber, 2 threads", 2);
    bench_run(&(struct bench_measure){
        .name = "malloc + free",
        .unit = "instructions",
        .peers = {{"reltap, allocation events", subscribe, count_pair, NULL, 0},
                  {"reltap, releases only", start_adapter, count_pair, "reltap", 0},
                  {"unhooked", NULL, count_pair, NULL, 0},
                  {"UCX GOT mode", start_adapter, count_pair, "ucx-got", 0}},
        .against = "unhooked"});
    bench_run(&(struct bench_measure){.name = "added to a call by one typed hook that counts it",
                                      .unit = "instructions",
                                      .peers = {{"reltap", NULL, count_added_by_hook, NULL, 0}}});
    bench_run(&(struct bench_measure){
        .name = "added to a call by one exact hook that counts it",
        .unit = "instructions",
        .peers = {{"reltap", NULL, count_added_by_hook, &next_getppid, 0}}});
    measure_names("adding and removing a typed hook, for each name", false);
    measure_names("adding and removing a signature hook, for each name", true);
}
