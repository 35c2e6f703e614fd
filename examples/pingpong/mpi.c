/* Usage: mpirun -n 2 pingpong-mpi [shm | ofi [PROVIDER [NODE]]]
 *
 * MPI starts the processes and carries their addresses, and nothing else. */
#include <mpi.h>
#include <stdio.h>

#include <reltap/transport.h>

#include "pingpong.h"

static int rank;

static void exchange(const char *ours, char *theirs)
{
    MPI_Sendrecv(ours, RELTAP_ADDRESS_MAX, MPI_BYTE, !rank, 0, theirs, RELTAP_ADDRESS_MAX, MPI_BYTE,
                 !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks == 2)
        pingpong(argc, argv, rank, exchange);
    else if (rank == 0)
        fputs("pingpong: start it with mpirun -n 2\n", stderr);
    MPI_Finalize();
    return ranks != 2;
}
