/* How long a place in the code waits for another library's hook.
 *
 * A hook that is merely waiting its turn comes back well within the longest wait. One that waits
 * for the releasing thread never does, and the whole wait is lost. So the wait is halved each time
 * that it runs out. It grows back with time, or one bad moment would leave every later release to
 * outrun its telling. Times are the monotonic clock's. */
#ifndef MPI_PATIENCE_H
#define MPI_PATIENCE_H

#include "base/clock.h"

#include <stdatomic.h>
#include <sys/param.h>

#define LONGEST_WAIT (200 * MILLISECOND)
#define SHORTEST_WAIT (MILLISECOND / 10)
enum { TIME_PER_WAIT = 128 }; /* a wait grows back by one part in so many of the time that passes */

/* Zeroed, it is whole. */
struct patience {
    _Atomic uint64_t whole_at;
};

static inline uint64_t patience_left(const struct patience *patience, uint64_t now)
{
    uint64_t whole_at = patience->whole_at;
    uint64_t spent = whole_at > now ? (whole_at - now) / TIME_PER_WAIT : 0;
    return LONGEST_WAIT - MIN(spent, LONGEST_WAIT - SHORTEST_WAIT);
}

static inline void patience_halve(struct patience *patience, uint64_t now)
{
    patience->whole_at = now + (LONGEST_WAIT - patience_left(patience, now) / 2) * TIME_PER_WAIT;
}

#endif
