/* What a group of measures is written against.
 *
 * A group is a module, named in CMakeLists.txt, that defines bench_group. It runs in a process of
 * its own, so what it links or hooks touches no other group. It should take under 20 seconds.
 */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>

#pragma GCC visibility push(default)

void bench_group(void);

enum { BENCH_PEERS = 8 };

/* One of the things compared. Its functions run in a child process that is its alone. */
struct bench_peer {
    const char *name;
    bool (*prepare)(const void *argument); /* may be NULL; false means "not installed" */
    double (*sample)(const void *argument);
    const void *argument;
    double value; /* set by bench_sample, or by hand; NAN if there is none */
};

struct bench_measure {
    const char *name;
    const char *unit;
    struct bench_peer peers[BENCH_PEERS]; /* ours first; ends at the first without a name */
    unsigned rounds;                      /* 1 if left out */
    bool fresh;                           /* a new process, prepared anew, for every sample */
    /* The target bounds the ratio of the first peer's value to that of the peer named `against`,
     * or without one the value itself. A bound of 0 is no bound. */
    const char *against;
    double at_most;
    double at_least;
};

/* Samples the peers in turn, round after round, so that a change in the machine's speed falls on
 * all alike, and gives each the median of its samples. */
void bench_sample(struct bench_measure *measure);

/* Adds the measure to the results. Its texts are copied. */
void bench_report(const struct bench_measure *measure);

/* bench_sample and then bench_report. */
void bench_run(struct bench_measure *measure);

/* Ends the group as failed, from any of its processes. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);

#define BENCH_REQUIRE(condition) \
    ((condition) ? (void)0 : bench_fail("%s:%d: failed: %s", __FILE__, __LINE__, #condition))

/* Whether the run is only to see that everything works. */
bool bench_is_quick(void);

/* Monotonic nanoseconds. */
double bench_now(void);

/* Makes the call once and returns how many user-space instructions it took, or NAN where a process
 * cannot be single-stepped. */
double bench_instructions(void (*call)(void *argument), void *argument);

/* Runs `work(0)` to `work(count - 1)`, each on a thread and if possible a CPU of its own, all at
 * once, and returns the first one's result. */
double bench_threads(unsigned count, double (*work)(unsigned index));

/* Sorts the values. */
double bench_median(double *values, unsigned count);

/* A folder for the group's files, removed when the run ends. */
const char *bench_scratch(void);

#pragma GCC visibility pop

#endif
