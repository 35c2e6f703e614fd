/* Finding an object's system calls, and making a site for each. Needs patcher_locked. */
#ifndef PATCHER_SITES_DISCOVER_H
#define PATCHER_SITES_DISCOVER_H

#include "patcher/objects/objects.h"
#include "patcher/sites/site.h"

/* Every site there has been, newest first. */
INTERNAL struct site *all_sites;

typedef void failure_fn(struct object *object, struct missed_call missed);

/* Marks as `loaded` a site, old or new, for each call that may have a wanted number, and tells
 * `failed` of those that can get none. */
void discover_sites(struct object *object, const struct numbers *wanted, failure_fn *failed);

/* Whether an object has a call that is known to have such a number. */
bool discover_any(const struct object *object, const struct numbers *wanted);

#endif
