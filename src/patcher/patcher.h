/* Keeps every loaded object patched as objects come and go.
 *
 * A new object is caught at the first of three points: the loader's mprotect of its RELRO, if
 * sites may be written; its call of __gmon_start__; or, late, the next dlsym, dlclose or change
 * of hooks. All but patcher_run need its locks, unless they say otherwise. */
#ifndef PATCHER_PATCHER_H
#define PATCHER_PATCHER_H

#include "patcher/chains/hooks.h"
#include "patcher/objects/objects.h"

/* All are called with the locks held. */
struct observer {
    void (*loaded)(const struct object *object, bool late);
    /* `gone` if its memory is unmapped already. */
    void (*unloaded)(const struct object *object, bool gone);
    /* After objects have come or gone, or patcher_problem may have changed, at a point where hooks
     * may change and threads start. */
    void (*settled)(void);
    /* At such a point, after another interposer has changed libc's code or a fork has torn a
     * change. `uncovered` if that left a site bare until now, and `diverted` if it has taken a
     * function. */
    void (*disturbed)(bool uncovered, bool diverted);
    /* Slots had been overwritten, so calls may have been missed. They are ours again. */
    void (*displaced)(void);
};

/* Returns function(argument), run with both locks of lock.h and with the objects up to date. */
int patcher_run(int (*function)(void *), void *argument);

/* Starts to follow objects, writing sites only if `sites`. May be repeated. */
int patcher_start(const struct observer *observer, bool sites);

/* Undoes the patcher's own hooks and whatever else has been removed, and forgets the objects. */
void patcher_stop(void);

/* Brings slots and sites into line with the hooks and the site handler. */
int patcher_commit(void);

/* Patches again whatever has been undone or overwritten, and returns whether anything had. */
bool patcher_repair(void);

/* How many slots are overwritten now. It needs no lock and is safe inside a release, but gives 0 if
 * some thread is changing the patches. */
size_t patcher_count_overwritten(void);

/* Why some object's calls may pass no hook, as a sentence, or NULL. It lasts until the next call.
 */
const char *patcher_problem(void);

/* Looks for objects that came or went unnoticed. */
void patcher_catch_up(void);

#endif
