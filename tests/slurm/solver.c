/* An MPI program that knows nothing of reltap. Each rank releases memory in a way that the
 * libraries' own hooks miss. With the argument "wait" it then says so and waits to be killed. With
 * "abort" rank 0 ends the job while the others wait. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

int main(int argc, char **argv)
{
    int rank;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Bcast(buffer, SIZE, MPI_BYTE, 0, MPI_COMM_WORLD);
    syscall(SYS_munmap, buffer, SIZE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc < 2)
        return MPI_Finalize();
    if (rank == 0 && !strcmp(argv[1], "abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    puts("waiting");
    fflush(stdout);
    for (;;)
        pause();
}
