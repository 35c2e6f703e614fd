/* The two locks behind every change: the loader's, and inside it our own.
 *
 * With the loader's held, no other thread is half-way through loading or unloading an object, and
 * no other copy of reltap is at work. Ours alone serves for bookkeeping that touches no object.
 * Both are recursive.
 *
 * Fork waits for neither (base/fork.h says why), so a child may inherit a change that no
 * thread will finish. What the locks guard must therefore be valid after each store, or be rebuilt
 * when patcher_was_torn says so. */
#ifndef PATCHER_LOCK_H
#define PATCHER_LOCK_H

#include "patcher/shim/shim.h"

#include <stdbool.h>

/* Ours alone. Its holder must not call into the loader. */
void patcher_lock(void);
void patcher_unlock(void);

/* Takes ours if no thread has it, this one included, and no change is torn. Safe inside a release.
 */
bool patcher_try_lock(void);

/* For the child's fork handler. False if the fork came in the middle of another thread's change. */
bool patcher_after_fork(void);

/* Whether such a fork has happened since the last call. Needs the lock. */
bool patcher_was_torn(void);

/* Whether this thread holds ours, or is on its way to it. */
bool patcher_is_busy(void);

/* Loads the shim and joins it, once. Call it with no lock held. */
int patcher_join(struct shim_copy *copy);
struct shim *patcher_shim(void);

/* Returns function(argument), run with both locks held. Clears dlerror and keeps errno. */
int patcher_locked(int (*function)(void *), void *argument);

#endif
