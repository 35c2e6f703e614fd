/* The watches of a library that says when each of its registrations comes and goes. */
#ifndef IMPORT_REGISTRATIONS_H
#define IMPORT_REGISTRATIONS_H

#include "import/relay.h"

/* Returns whether the registration may be cached. Either way, remove it once with the same pages.
 */
bool registration_add(uintptr_t start, uintptr_t end, enum watch_kind kind);
void registration_remove(uintptr_t start, uintptr_t end);

/* Whether another process has cut pages of the range out of a WATCH_CHECKED registration. */
bool registrations_were_cut(uintptr_t start, uintptr_t end);

#endif
