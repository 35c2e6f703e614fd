#include "patcher/chains/exact.h"

#include "base/error.h"
#include "base/thread.h"
#include "patcher/chains/stub_pool.h"
#include "patcher/chains/trail.h"

#include <errno.h>
#include <stdlib.h>

static struct exact *newest;

reltap_function exact_enter(const struct link *link, struct call_site site)
{
    struct thread *self = thread_self();
    if (self)
        trail_add(&self->exact_calls, link, site);
    return link->function;
}

/* The newest call of the hook that may still be running. One that was passed on from another depth
 * has probably returned, and counts only if no other is waiting. */
static struct step *running_call(struct trail *trail, const struct exact *exact,
                                 struct call_site site)
{
    struct step *passed = NULL;
    for (struct step *step = NULL; (step = trail_before(trail, step));) {
        if (step->link->exact != exact)
            continue;
        if (step_is_at(step, site))
            return step;
        if (step->site.stack <= site.stack)
            continue;
        if (!step->passed_at || step->passed_at == site.stack)
            return step;
        passed = passed ? passed : step;
    }
    return passed;
}

static reltap_function pass_on(const struct link *way_on, struct call_site site)
{
    struct thread *self = thread_self();
    struct step *step = self ? running_call(&self->exact_calls, way_on->exact, site) : NULL;
    if (!step)
        return link_next(&way_on->abi);
    step->passed_at = site.stack;
    return link_next(&step->link->abi);
}

static struct exact *make(const struct hook *hook)
{
    struct exact *exact = malloc(sizeof *exact);
    reltap_function stub = exact ? stub_take(hook->symbol) : NULL;
    if (!stub) {
        free(exact);
        return NULL;
    }
    *exact = (struct exact){
        .way_on = {.thunk = arch_thunk_pass, .steer = pass_on, .exact = exact, .stub = stub},
        .variable = hook->variable,
        .function = hook->function,
        .symbol = hook->symbol,
        .older = newest};
    stub_point(stub, &exact->way_on);
    STORE(newest, exact, RELEASE);
    return exact;
}

int exact_take(struct hook *hook, void *definition)
{
    reltap_function *variable = hook->variable;
    struct exact *exact = NULL;
    for (struct exact *other = newest; other; other = other->older) {
        if (other->variable != variable)
            continue;
        if (other->taken)
            return fail(EEXIST, "cannot hook %s: its `next` variable serves a hook on %s already",
                        hook->symbol, other->symbol);
        if (other->function == hook->function && other->symbol == hook->symbol)
            exact = other;
    }
    if (!exact && !(exact = make(hook)))
        return fail(ENOMEM, "no memory or no stub is left to hook %s", hook->symbol);
    exact->taken = true;
    exact->definition = (reltap_function)definition;
    if (!exact->first)
        STORE(exact->way_on.abi.next, exact->definition, RELEASE);
    if (*variable != exact->way_on.stub) /* a thread may be reading it since the last time */
        STORE(*variable, exact->way_on.stub, RELEASE);
    hook->exact = exact;
    return 0;
}

void exact_give_back(struct exact *exact)
{
    if (exact)
        exact->taken = false;
}

void exact_connect(struct link *link)
{
    struct exact *exact = link->exact;
    if (!exact->first && link->hook->symbol == exact->symbol)
        exact->first = link;
    if (link == exact->first) {
        STORE(exact->way_on.abi.next, link->abi.next, RELEASE);
    } else if (!exact->several) {
        if (exact->first && exact->first->hook)
            STORE(exact->first->thunk, arch_thunk_steer, RELEASE);
        STORE(exact->way_on.thunk, arch_thunk_steer, RELEASE);
        exact->several = true;
    }
}

void exact_forget(const struct link *link)
{
    struct exact *exact = link->exact;
    if (!exact || exact->first != link)
        return;
    exact->first = NULL;
    STORE(exact->way_on.abi.next, exact->definition, RELEASE);
}
