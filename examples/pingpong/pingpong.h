/* A ping-pong between two processes, however they were started. */
#ifndef PINGPONG_H
#define PINGPONG_H

/* Gives the other process our RELTAP_ADDRESS_MAX bytes, and gets its. */
typedef void exchange_fn(const char *ours, char *theirs);

/* `rank` is 0 or 1, and the arguments are [shm | ofi [PROVIDER [NODE]]]. Exits if it fails. */
void pingpong(int argc, char **argv, int rank, exchange_fn *exchange);

#endif
