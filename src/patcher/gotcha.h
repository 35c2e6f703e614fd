/* GOTCHA overwrites slots in gotcha_wrap, and in its wrapper of dlopen. Hooks on those two let us
 * take the slots back before the calling thread can use them. Needs patcher_locked. */
#ifndef PATCHER_GOTCHA_H
#define PATCHER_GOTCHA_H

#include "patcher/objects/objects.h"

/* Looks at a new object. dlopen is hooked only once one of them has held GOTCHA. */
void gotcha_notice(const struct object *object);

bool gotcha_is_present(void);
bool gotcha_owns(const void *function);

/* `take_back` runs with no lock held, before and after each of those calls. */
int gotcha_set_hooks(bool wanted, void (*take_back)(bool after));

#endif
