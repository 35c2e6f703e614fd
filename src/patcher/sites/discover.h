/* Finding an object's system calls, and making a site for each. Needs patcher_locked. */
#ifndef PATCHER_SITES_DISCOVER_H
#define PATCHER_SITES_DISCOVER_H

#include "patcher/sites/site.h"

/* Every site there has been, newest first. */
INTERNAL struct site *all_sites;

/* Told of a call that can get no site. `error` is a negative errno, or 0 if `why` says it all. */
typedef void failure_fn(const struct object *object, const uint8_t *call, long number,
                        const char *why, int error);

/* Marks as `loaded` a site, old or new, for each call that may have a wanted number. */
void discover_sites(const struct object *object, const struct numbers *wanted, failure_fn *failed);

/* Whether an object has any such call. */
bool discover_any(const struct object *object, const struct numbers *wanted);

#endif
