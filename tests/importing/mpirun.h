/* Starts an Open MPI job that uses only shared memory and loopback. */
#ifndef TESTS_MPIRUN_H
#define TESTS_MPIRUN_H

#define MPIRUN                                                                                   \
    "timeout 100 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm_rsh_agent " \
    "false --mca oob_tcp_if_include lo --mca btl self,vader --mca mpi_yield_when_idle 1 "
#define OWN_TRANSPORT "--mca pml ob1 "

#endif
