/* Hooks with a function's exact signature, which get no link and pass calls on through a variable.
 * All but exact_enter need patcher_locked.
 *
 * The variable holds one stub for good. While only one link has ever run the hook, that stub jumps
 * to the link's `next`. A second link comes with another original, alias or choice of callers. From
 * then on each link notes its calls in the thread's trail, and the stub looks there. A call with no
 * note began before that, or outside the hook, and goes on from the first link. */
#ifndef PATCHER_CHAINS_EXACT_H
#define PATCHER_CHAINS_EXACT_H

#include "patcher/chains/symbols.h"

/* Lasts for ever, since a thread may be in the hook for ever. An equal hook takes it up again. */
struct exact {
    struct link way_on; /* what the variable leads to */
    struct link *first;
    bool several; /* links have run the hook */
    bool taken;
    reltap_function definition; /* where calls go while there is no link */
    reltap_function *variable, function;
    const char *symbol;
    struct exact *older;
};

/* Sets hook->exact and the variable, before the hook is added. */
int exact_take(struct hook *hook, void *definition);
void exact_give_back(struct exact *exact);

/* For routes.c: a link's `next` is set, and calls are about to reach it; its route has ended. */
void exact_connect(struct link *link);
void exact_forget(const struct link *link);

/* Notes a call that is entering the link, and returns the hook's function. */
steer_fn exact_enter;

#endif
