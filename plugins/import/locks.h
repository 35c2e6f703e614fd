/* Every lock of an import plugin, in the order that they are taken. None is taken in a RELEASE
 * callback, and the loader's lock is never taken under one. A forked child finds them free. */
#ifndef IMPORT_LOCKS_H
#define IMPORT_LOCKS_H

#include <stdbool.h>

enum lock {
    /* The only one that fork takes, and none of the program's threads does otherwise: a fork
     * handler of its own may be waiting for them. A thread of ours holds it while it calls the
     * served library, whose locks a child would else inherit held. */
    LOCK_FORK,
    /* Held around calls into the served library, so its own locks come after these two... */
    LOCK_IMPORT,
    LOCK_DELIVERY,
    /* ...and before these, which are taken in its calls to us. */
    LOCK_WATCHES,
    LOCK_RELAY,
    LOCK_COUNT
};

/* Returns false if a thread held it at the fork that made this process, so that what it guards may
 * be half changed. It says so once. */
bool lock(enum lock which);
void unlock(enum lock which);

#endif
