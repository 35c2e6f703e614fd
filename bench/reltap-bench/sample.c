/* Interleaved rounds, with each peer in a process of its own. */
#include "driver.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

unsigned round_limit = UINT_MAX;

bool bench_is_quick(void)
{
    return round_limit != UINT_MAX;
}

/* It answers once when it is prepared, and then gives a sample for each byte that it is sent. */
struct worker {
    const struct bench_peer *peer;
    pid_t pid;
    int socket;
    bool present;
};

static _Noreturn void serve(const struct bench_peer *peer, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    double answer = !peer->prepare || peer->prepare(peer->argument) ? 0 : NAN;
    char request;
    while (write(socket, &answer, sizeof answer) > 0 && read(socket, &request, 1) > 0)
        answer = peer->sample(peer->argument);
    fflush(NULL);
    _exit(0);
}

static double receive(const struct worker *worker)
{
    double answer;
    if (read(worker->socket, &answer, sizeof answer) != sizeof answer)
        bench_fail("the process that measures %s died", worker->peer->name);
    return answer;
}

static struct worker start(const struct bench_peer *peer)
{
    int ends[2];
    BENCH_REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    fflush(NULL);
    struct worker worker = {.peer = peer, .pid = fork(), .socket = ends[0]};
    BENCH_REQUIRE(worker.pid >= 0);
    if (worker.pid == 0)
        serve(peer, ends[1]);
    close(ends[1]);
    worker.present = !isnan(receive(&worker));
    return worker;
}

static double take_sample(const struct worker *worker)
{
    if (!worker->present)
        return NAN;
    send(worker->socket, "", 1, MSG_NOSIGNAL);
    return receive(worker);
}

static void stop(const struct worker *worker)
{
    shutdown(worker->socket, SHUT_WR); /* later workers hold copies, so closing would not do */
    waitpid(worker->pid, NULL, 0);
    close(worker->socket);
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_median(double *values, unsigned count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

void bench_sample(struct bench_measure *measure)
{
    size_t rounds = measure->rounds ? measure->rounds : 1, count = 0;
    if (rounds > round_limit)
        rounds = round_limit;
    while (count < BENCH_PEERS && measure->peers[count].name)
        count++;
    double *samples = calloc(rounds, BENCH_PEERS * sizeof *samples);
    BENCH_REQUIRE(samples);
    struct worker workers[BENCH_PEERS];
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            if (round == 0 || measure->fresh)
                workers[i] = start(&measure->peers[i]);
            samples[i * rounds + round] = take_sample(&workers[i]);
            if (round == rounds - 1 || measure->fresh)
                stop(&workers[i]);
        }
    }
    for (size_t i = 0; i < count; i++)
        measure->peers[i].value = bench_median(samples + i * rounds, rounds);
    free(samples);
}

void bench_run(struct bench_measure *measure)
{
    bench_sample(measure);
    bench_report(measure);
}
