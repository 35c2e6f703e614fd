#ifndef BASE_RANK_H
#define BASE_RANK_H

/* The rank that an MPI launcher has given this process in its environment, or -1. */
long mpi_rank(void);

#endif
