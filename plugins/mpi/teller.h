/* The thread that calls other libraries' hooks.
 *
 * A hook takes its library's lock, and a release that it misses may come with that lock held, or
 * with an allocator's that the holder is waiting for. So the releasing thread never calls a hook.
 * It hands the range to this thread and waits until the libraries have been told. If a hook stays
 * blocked, the release goes ahead, and the library is told as soon as its lock is free. */
#ifndef MPI_TELLER_H
#define MPI_TELLER_H

#include <reltap/plugin.h>
#include <stdbool.h>

/* Starts the thread unless this process has it. Returns 0 or a negative errno. */
int teller_start(const reltap_backlog_service *backlogs);

/* The thread ends soon after. */
void teller_stop(void);

/* The rest are callback-safe. `caller` is the release's. */
bool teller_is_running(void);
void teller_tell(void *address, uint64_t length, const void *caller);

/* The thread stays out of the hooks between these two, which are for the parent. */
void teller_before_fork(void);
void teller_after_fork(void);

/* Has the thread run interposers_probe, if that is due. */
void teller_catch_up(const void *caller);

#endif
