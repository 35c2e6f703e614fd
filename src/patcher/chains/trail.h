/* Remembering, on the calling thread, which link a call came through.
 *
 * A call that is passed on by a jump keeps its stack arguments and its caller, but nothing sees it
 * return. So a step is never known to have ended, and is judged by its stack pointer. All of this
 * is safe inside a release, and against signal handlers that take steps of their own. */
#ifndef PATCHER_CHAINS_TRAIL_H
#define PATCHER_CHAINS_TRAIL_H

#include "base/trail.h"

#include <stdbool.h>

/* Takes the place of the step that is least likely to be needed. */
void trail_add(struct trail *trail, const struct link *link, struct call_site site);

/* The newest step that is older than `later`, or with NULL the newest of all. NULL if none is. */
struct step *trail_before(struct trail *trail, const struct step *later);

/* Whether a call at `site` is the step's own call, passed on by a jump. */
static inline bool step_is_at(const struct step *step, struct call_site site)
{
    return step->site.stack == site.stack && step->site.caller == site.caller;
}

#endif
