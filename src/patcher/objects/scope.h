/* Finding a definition as the loader would for a given object. Needs patcher_locked.
 *
 * dlsym cannot do this: it searches on behalf of its caller, and answers with a non-PIE program's
 * PLT entry. */
#ifndef PATCHER_SCOPE_H
#define PATCHER_SCOPE_H

#include "patcher/objects/objects.h"

/* The function that a relocation in `object`, or its dlsym(RTLD_DEFAULT), finds. NULL if there is
 * none, if it is data, or if its object is not relocated yet. */
void *scope_find(const struct object *object, const struct query *query);

/* The function for a lazy slot that we are binding in the loader's place. A global definer that the
 * object does not depend on is kept loaded for good, as only the loader can tie it to the object.
 *
 * A library joins the global scope only after its constructors, or on a later dlopen, and nothing
 * tells us when. So if the scope has no definition but just one object has, that one is returned
 * and *provisional is set: the call could succeed no other way. */
void *scope_bind(const struct object *object, const struct query *query, bool *provisional);

/* The function that dlsym(RTLD_NEXT) finds when `object` calls it. */
void *scope_find_next(const struct object *object, const struct query *query);

#endif
