/* Every lock of an import plugin, in the order that they are taken. None is taken in an event
 * callback, and the loader's lock is never taken under one. */
#ifndef IMPORT_LOCKS_H
#define IMPORT_LOCKS_H

enum lock {
    /* Held around calls into the served library, so its own locks come after these two... */
    LOCK_IMPORT,
    LOCK_DELIVERY,
    /* ...and before these, which are taken in its calls to us. */
    LOCK_WATCHES,
    LOCK_FEED,
    LOCK_COUNT
};

void lock(enum lock which);
void unlock(enum lock which);

/* Keeps fork from copying a held lock. Call it after subscribing: the host's locks come after
 * ours, and fork prepares its newest handlers first. */
void hold_locks_across_fork(void);

#endif
