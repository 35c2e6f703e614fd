/* Follows the calls of dl_iterate_phdr, inside which an interposer rewrites slots.
 *
 * A walk holds a lock that dlopen takes inside the loader's. So whatever takes the loader's lock,
 * as subscribing and starting a thread do, must wait until the walk is over. */
#ifndef MPI_WALKS_H
#define MPI_WALKS_H

#include <reltap/plugin.h>

/* Adds the hook. Objects must be known by then. Returns 0 or a negative errno. */
int walks_follow(const reltap_host *host);

/* Calls `act` now, or else when this thread's walk ends. A walk keeps only the last. */
void walks_run_outside(void (*act)(void));

#endif
