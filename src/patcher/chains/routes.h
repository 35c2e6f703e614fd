/* What a patched slot leads to. Needs patcher_locked.
 *
 * A route is one chain of hooks that ends at one original. Slots with the same original and the
 * same hooks share it, so function pointers that were equal stay equal.
 *
 * Threads run through a chain with no lock while it changes, and may sleep inside a hook for ever.
 * So routes and links are never freed, and a link is only ever reused in its own route for the
 * same function. A link is complete before a release store makes it reachable. A removed one
 * passes calls on to what followed it, which was live at that time, so no chain has a cycle. */
#ifndef PATCHER_ROUTES_H
#define PATCHER_ROUTES_H

#include "patcher/arch/arch.h"
#include "patcher/chains/hooks.h"

#include <reltap/debug.h>

struct link {
    reltap_link shown;
    reltap_function thunk, function;
    uint64_t words;
    const struct hook *hook; /* NULL while out of the chain */
    reltap_function stub;    /* enters the chain here */
    int64_t priority;
    uint64_t idle_since;
    struct link *next_of_route;
    reltap_debug_hook listed;
};
_Static_assert(offsetof(struct link, shown.next) == LINK_NEXT &&
                   offsetof(struct link, thunk) == LINK_THUNK &&
                   offsetof(struct link, function) == LINK_FUNCTION &&
                   offsetof(struct link, words) == LINK_WORDS,
               "layout.h is out of step");

struct route {
    reltap_debug_route shown; /* `original` is NULL once its object is unloaded */
    struct route *next_of_symbol;
    uint64_t chosen; /* the bits of the hooks that chose this route's callers */
    bool retired;    /* it only passes calls on, for good */
    bool in_object;  /* `original` is not another hooker's generated code */
    struct link *links;
    struct link end; /* passes calls to the original */
};

/* Finds or makes a route. Returns NULL, with the error message set, if it cannot. */
struct route *route_for(struct symbol *symbol, void *original, uint64_t chosen);

/* The route whose stub this is, or NULL. */
struct route *route_at(const void *function);

/* For a route that another hooker may go on calling from a slot that we will hook again. */
void route_retire(struct symbol *symbol, struct route *route);

/* Frees for reuse the routes that end in an unloaded object. Returns whether there were any. */
bool routes_forget_unloaded(void);

/* For hooks.c, after it has changed the symbol's list. */
int routes_add_hook(struct symbol *symbol, const struct hook *hook);
void routes_remove_hook(struct symbol *symbol, const struct hook *hook);

#endif
