/* A rank for the mpi group. Rank 0 prints the milliseconds from exec to the end of MPI_Init, and
 * the microseconds of a round trip for each size in the arguments. Each message has a buffer of its
 * own. With --start first, it notes the time and becomes the command that follows. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 21, ROUND_TRIPS = 10 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void pass_message(int rank, int sender, int size)
{
    char *buffer = malloc((size_t)size);
    if (!buffer)
        abort();
    if (rank == sender)
        MPI_Send(memset(buffer, 1, (size_t)size), size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(buffer);
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double time_round_trips(int rank, int size)
{
    double batches[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int message = 0; message < 2 * ROUND_TRIPS; message++)
            pass_message(rank, message % 2, size);
        batches[batch] = (now() - start) / ROUND_TRIPS;
    }
    qsort(batches, BATCHES, sizeof *batches, compare);
    return batches[BATCHES / 2];
}

int main(int argc, char **argv)
{
    if (argc > 2 && !strcmp(argv[1], "--start")) {
        char time[32];
        snprintf(time, sizeof time, "%f", now());
        setenv("BENCH_STARTED", time, 1);
        return execvp(argv[2], argv + 2);
    }
    /* Left alone, glibc raises its threshold at the first free, and releases nothing after that. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    int rank;
    const char *noted = getenv("BENCH_STARTED");
    double start = noted ? strtod(noted, NULL) : now();
    MPI_Init(&argc, &argv);
    double started = now();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("%f\n", (started - start) * 1e3);
    for (int i = 1; i < argc; i++) {
        double seconds = time_round_trips(rank, (int)strtol(argv[i], NULL, 10));
        if (rank == 0)
            printf("%f\n", seconds * 1e6);
    }
    return MPI_Finalize();
}
