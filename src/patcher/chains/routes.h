/* What a patched slot leads to. Needs patcher_locked.
 *
 * A route is one chain of hooks that ends at one original. Slots with the same original and the
 * same hooks share it, so function pointers that were equal stay equal. The program may have kept
 * a route's stub, so that is given back only when the original is unloaded.
 *
 * Threads run through a chain with no lock while it changes, and may sleep for ever with a link or
 * with its `next` in hand. A hook that stands throughout a call still sees it exactly once:
 *
 * - Links are never freed, and a link's function never changes. It is complete before a release
 *   store makes it reachable, and `next` always leads to a later rank.
 * - A link whose hook is removed goes idle, and passes calls on to what followed it then.
 * - Only calls that began before a link went idle can still hold it or its stub. Hooks that were
 *   added since do not stand throughout those calls. So the link, or just its stub, may serve
 *   again at any rank that has the same older hooks before it.
 *
 * A hook that is put back behind one that it stood before would see a second time the calls that
 * are between the two. So the route then changes lanes: all hooks get other links, and the calls
 * in flight finish in the old lane, which lacks the new hook. */
#ifndef PATCHER_CHAINS_ROUTES_H
#define PATCHER_CHAINS_ROUTES_H

#include "patcher/chains/symbols.h"

struct route {
    reltap_debug_route abi; /* `original` is NULL once its object is unloaded */
    struct symbol *symbol;
    struct route *next_of_symbol;
    uint64_t chosen;    /* the bits of the hooks that chose this route's callers */
    bool retired;       /* it only passes calls on, for good */
    bool in_object;     /* `original` is not another interposer's generated code */
    unsigned lane;      /* that new calls take */
    struct link *links; /* of all lanes, idle ones too, from the last rank to the first */
    struct link end;    /* passes calls to the original */

    /* For foreign.h. `wrapper` is the interposer's code if `original` is such, and else empty. */
    struct span wrapper;
    reltap_function beneath; /* where the slot led before the interposer came */
    void **witness;          /* a slot that holds this route's stub, or NULL */
    struct link arrival, departure;
};

/* Finds or makes a route. Returns NULL, with the error message set, if it cannot. */
struct route *route_for(struct symbol *symbol, void *original, uint64_t chosen);

/* Says that a route's original is the wrapper of an interposer that had overwritten a slot of ours.
 * Returns false if no stub is left. */
bool route_mark_foreign(struct route *route, reltap_function beneath);

/* The route whose stub this is, or NULL. */
struct route *route_at(const void *function);

/* For a route that another interposer may go on calling from a slot that we will hook again. It
 * passes all calls straight to `end`. */
void route_retire(struct route *route, reltap_function end);

/* Frees for reuse the routes that end in an unloaded object. Returns whether there were any. */
bool routes_forget_unloaded(void);

/* The next moment of a clock that orders the adding of hooks and the idling of links. */
uint64_t routes_tick(void);

/* For hooks.c, after it has changed the symbol's list. */
int routes_add_hook(struct symbol *symbol, const struct hook *hook);
void routes_remove_hook(struct symbol *symbol, const struct hook *hook);
void routes_mend(struct symbol *symbol);

#endif
