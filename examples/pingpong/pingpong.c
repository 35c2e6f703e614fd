#include "pingpong.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <reltap/session.h>
#include <reltap/transport.h>

enum { LONGEST = 1 << 20, ROUNDS = 100 };

static reltap_endpoint *endpoint;
static reltap_peer *peer;

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "pingpong: %s\n", reltap_error());
        exit(1);
    }
}

static void wait_for(const reltap_transfer *transfer)
{
    for (unsigned polls = 1; transfer->status == RELTAP_PENDING; polls++) {
        check(reltap_progress(endpoint));
        if (polls % 1024 == 0)
            sched_yield(); /* the peer may be waiting for this CPU */
    }
    check(transfer->status);
}

static void send_bytes(const char *bytes, size_t length)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    check(reltap_send(peer, bytes, length, &transfer));
    wait_for(&transfer);
}

static void receive_bytes(char *bytes, size_t length)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    check(reltap_receive(peer, bytes, length, &transfer));
    wait_for(&transfer);
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void ping(size_t length)
{
    static char sent[LONGEST], received[LONGEST];
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        memset(sent, round, length);
        double start = microseconds();
        send_bytes(sent, length);
        receive_bytes(received, length);
        double taken = microseconds() - start;
        if (round == 0 || taken < best)
            best = taken;
        if (memcmp(sent, received, length) != 0) {
            fputs("pingpong: the echo differs\n", stderr);
            exit(1);
        }
    }
    printf("%8zu bytes %10.2f us one way\n", length, best / 2);
}

static void pong(size_t length)
{
    static char bytes[LONGEST];
    for (int round = 0; round < ROUNDS; round++) {
        receive_bytes(bytes, length);
        send_bytes(bytes, length);
    }
}

void pingpong(int argc, char **argv, int rank, exchange_fn *exchange)
{
    reltap_endpoint_options options = {.size = sizeof options, .transport = "shm"};
    if (argc > 1)
        options.transport = argv[1];
    options.provider = argc > 2 ? argv[2] : "tcp";
    options.node = argc > 3 ? argv[3] : argc > 2 ? NULL : "127.0.0.1";

    char ours[RELTAP_ADDRESS_MAX], theirs[RELTAP_ADDRESS_MAX];
    check(reltap_endpoint_open(&options, &endpoint));
    check(reltap_endpoint_address(endpoint, ours, sizeof ours));
    exchange(ours, theirs);
    check(reltap_connect(endpoint, theirs, sizeof theirs, &peer));

    static const size_t lengths[] = {8, 4 << 10, 64 << 10, LONGEST};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
        (rank == 0 ? ping : pong)(lengths[i]);

    /* The last echo has arrived before its sender closes. */
    if (rank == 0)
        send_bytes(NULL, 0);
    else
        receive_bytes(NULL, 0);
    check(reltap_endpoint_close(endpoint));
}
