/* Stands for an MPI library, by its name. */
#include <signal.h>

/* Slurm and Hydra answer an abort like this. It is weak so that the call goes through a slot. */
__attribute__((weak)) int MPI_Abort(void)
{
    return raise(SIGKILL);
}

int give_up(void)
{
    return MPI_Abort();
}
