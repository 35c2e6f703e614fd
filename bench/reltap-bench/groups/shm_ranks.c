/* The two ranks of the shm group. For each line "reltap|mpi LENGTH ECHOED" on its input, the first
 * prints the nanoseconds that one way takes. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <reltap/session.h>
#include <reltap/transport.h>

enum { LONGEST = 16 << 20, SAMPLE_MS = 8 };

static int rank;
static reltap_endpoint *endpoint;
static reltap_peer *peer;
static _Alignas(4096) char sent[LONGEST], received[LONGEST];

static struct request {
    char transport[8]; /* empty at the end */
    int length, echoed;
} request;

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "reltap-bench: %s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void check(int result)
{
    if (result < 0)
        require(false, reltap_error());
}

static void move_by_reltap(bool sending, char *bytes)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    check(sending ? reltap_send(peer, bytes, request.length, &transfer)
                  : reltap_receive(peer, bytes, request.length, &transfer));
    while (transfer.status == RELTAP_PENDING)
        check(reltap_progress(endpoint));
    check(transfer.status);
}

static void move_by_mpi(bool sending, char *bytes)
{
    if (sending)
        MPI_Send(bytes, request.length, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(bytes, request.length, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void round_trips(int count)
{
    void (*move)(bool, char *) = strcmp(request.transport, "mpi") ? move_by_reltap : move_by_mpi;
    for (int i = 0; i < 2 * count; i++) {
        bool sending = i % 2 == rank;
        move(sending, sending && !request.echoed ? sent : received);
    }
}

/* Batches run until the time is up, so that a loaded machine does not make the run long. */
static double sample(void)
{
    static char stamp;
    int batch = request.length > 4096 ? 8 : 256, trips = 0;
    memset(received, ++stamp * (rank == 0 && request.echoed), request.length);
    memset(sent, stamp, request.length);
    double seconds = 0;
    for (int more = 1; more; trips += batch) {
        round_trips(2);
        double start = MPI_Wtime();
        round_trips(batch);
        seconds += MPI_Wtime() - start;
        more = seconds * 1000 < SAMPLE_MS;
        MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    require(memcmp(sent, received, request.length) == 0, "the wrong bytes arrived");
    return seconds * 1e9 / trips / 2;
}

static bool next_request(void)
{
    if (rank == 0 && scanf("%7s %d %d", request.transport, &request.length, &request.echoed) != 3)
        request.transport[0] = 0;
    MPI_Bcast(&request, sizeof request, MPI_BYTE, 0, MPI_COMM_WORLD);
    require(request.length >= 0 && request.length <= LONGEST, "the length is out of range");
    return request.transport[0];
}

int main(int argc, char **argv)
{
    char addresses[2][RELTAP_ADDRESS_MAX];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(reltap_endpoint_open(NULL, &endpoint));
    check(reltap_endpoint_address(endpoint, addresses[rank], RELTAP_ADDRESS_MAX));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, addresses, RELTAP_ADDRESS_MAX, MPI_BYTE,
                  MPI_COMM_WORLD);
    check(reltap_connect(endpoint, addresses[!rank], RELTAP_ADDRESS_MAX, &peer));
    while (next_request()) {
        double nanoseconds = sample();
        if (rank == 0) {
            printf("%f\n", nanoseconds);
            fflush(stdout);
        }
    }
    check(reltap_endpoint_close(endpoint));
    return MPI_Finalize();
}
