/* The two locks behind every change: the loader's, and inside it our own.
 *
 * With the loader's held, no other thread is half-way through loading or unloading an object, and
 * no other copy of reltap is at work. Ours is there for fork, which does not wait for the
 * loader's, and for bookkeeping that touches no object. Both are recursive. */
#ifndef PATCHER_LOCK_H
#define PATCHER_LOCK_H

#include "patcher/shim/shim.h"

#include <stdbool.h>

/* Ours alone. Its holder must not call into the loader. */
void patcher_lock(void);
void patcher_unlock(void);

/* The second is false in a child that came in the middle of another thread's change. */
void patcher_before_fork(void);
bool patcher_after_fork(bool in_child);

/* Whether this thread holds ours, or is on its way to it. */
bool patcher_is_busy(void);

/* Loads the shim and joins it, once. Call it with no lock held. */
int patcher_join(struct shim_copy *copy);
struct shim *patcher_shim(void);

/* Returns function(argument), run with both locks held. Clears dlerror and keeps errno. */
int patcher_locked(int (*function)(void *), void *argument);

#endif
