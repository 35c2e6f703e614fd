/* Two ranks trade large messages through buffers that are freed and allocated anew each round.
 * Rank 0 prints the totals of both. */
#include "listener.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 4, WORDS = 1 << 18, BLOCK = 64 << 20 };
enum { CHECKED, WRONG, HEARD, TOTALS };

static uint32_t payload(int rank, int round, uint32_t index)
{
    return index * 2654435761U + (uint32_t)(round * 2 + rank);
}

static void trade(int rank, int round, long *totals)
{
    uint32_t *sent = malloc(BLOCK), *received = sent + WORDS;
    if (!sent)
        abort();
    for (uint32_t i = 0; i < WORDS; i++)
        sent[i] = payload(rank, round, i);
#ifdef LISTENING
    listener_start((uintptr_t)sent, WORDS * sizeof *sent);
#endif
    MPI_Sendrecv(sent, WORDS, MPI_UINT32_T, !rank, round, received, WORDS, MPI_UINT32_T, !rank,
                 round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (uint32_t i = 0; i < WORDS; i++)
        totals[WRONG] += received[i] != payload(!rank, round, i);
    totals[CHECKED] += WORDS;
    free(sent);
#ifdef LISTENING
    totals[HEARD] += strcmp(listener_stop(), "none") != 0;
#endif
}

int main(int argc, char **argv)
{
    int rank;
    long own[TOTALS] = {0}, all[TOTALS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++)
        trade(rank, round, own);
    MPI_Reduce(own, all, TOTALS, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld words, %ld wrong, %ld releases heard\n", all[CHECKED], all[WRONG], all[HEARD]);
    return MPI_Finalize();
}
