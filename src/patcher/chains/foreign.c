#include "patcher/chains/foreign.h"

#include "base/thread.h"
#include "patcher/chains/routes.h"
#include "patcher/chains/trail.h"
#include "patcher/sites.h"

RACY static bool is_overwritten_again(const struct route *route)
{
    void **slot = LOAD(route->witness, ACQUIRE);
    return slot && (sites_hear_unloading() || sys_readable(slot)) &&
           LOAD(*slot, RELAXED) == (void *)route->abi.original;
}

reltap_function foreign_depart(const struct link *link, struct call_site site)
{
    if (is_overwritten_again(link->route))
        return link->route->beneath;
    struct thread *self = thread_self();
    if (self)
        trail_add(&self->handovers, link, site);
    return link_next(&link->abi);
}

/* A route's fields change only once no call can be in it, but a step may be older than that. */
RACY static bool has_come_back(struct trail *trail, const struct route *to, struct call_site site)
{
    struct step *step = trail_before(trail, NULL);
    while (step && (step->passed_at || step->link->route->symbol != to->symbol))
        step = trail_before(trail, step);
    if (!step)
        return false;
    const struct route *from = step->link->route;
    bool deeper = site.stack < step->site.stack;
    bool back = from->abi.original != to->abi.original &&
                (deeper ? span_holds(&from->wrapper, site.caller) : step_is_at(step, site));
    if (back || !deeper)
        step->passed_at = site.stack;
    return back;
}

reltap_function foreign_arrive(const struct link *link, struct call_site site)
{
    struct thread *self = thread_self();
    return self && has_come_back(&self->handovers, link->route, site)
               ? (reltap_function)link_data(&link->abi)
               : link_next(&link->abi);
}
