/* The shm group: one-way latency beside Open MPI's shared-memory transport. shm_ranks.c takes the
 * samples, so both run on the same two CPUs and between the same buffers. */
#include "bench.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int job;
static size_t length;
static bool echoed;

static pid_t start_job(void)
{
    int ends[2];
    BENCH_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    pid_t child = fork();
    BENCH_REQUIRE(child >= 0);
    if (child == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        execl(LAUNCH, LAUNCH, MPIRUN, "--mca", "pml", "ob1", "--mca", "btl", "self,vader", RANKS,
              (char *)NULL);
        bench_fail("cannot run %s", LAUNCH);
    }
    close(ends[1]);
    job = ends[0];
    return child;
}

static double ask_job(const void *transport)
{
    static FILE *answers;
    if (!answers)
        answers = fdopen(job, "r");
    double nanoseconds = 0;
    dprintf(job, "%s %zu %d\n", (const char *)transport, length, echoed);
    BENCH_REQUIRE(answers && fscanf(answers, "%lf", &nanoseconds) == 1);
    return nanoseconds;
}

static void measure(const char *size, size_t bytes)
{
    char name[80];
    snprintf(name, sizeof name, "one-way latency, %s%s", size, echoed ? ", echoed" : "");
    length = bytes;
    bench_run(&(struct bench_measure){
        .name = name,
        .unit = "ns",
        .peers = {{"reltap", NULL, ask_job, "reltap", 0}, {"Open MPI", NULL, ask_job, "mpi", 0}},
        .rounds = bytes > 1 << 20 ? 11 : 21,
        .against = "Open MPI",
        .at_most = bytes >= 64 << 10 ? 1.1
                   : echoed          ? 0
                                     : 1});
}

/* First as the OSU benchmark does it, sending a buffer that never changes. Then sending back what
 * came, which no cache of the receiver's can hold yet. */
void bench_group(void)
{
    pid_t child = start_job();
    for (int pass = 0; pass < 2; pass++) {
        echoed = pass;
        measure("8 B", 8);
        measure("4 KiB", 4 << 10);
        measure("64 KiB", 64 << 10);
        measure("256 KiB", 256 << 10);
        measure("1 MiB", 1 << 20);
        measure("4 MiB", 4 << 20);
        measure("16 MiB", 16 << 20);
    }
    int status;
    shutdown(job, SHUT_WR);
    BENCH_REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}
