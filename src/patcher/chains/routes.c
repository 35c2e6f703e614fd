#include "patcher/chains/routes.h"

#include "base/debug.h"
#include "base/error.h"
#include "patcher/chains/exact.h"
#include "patcher/chains/foreign.h"
#include "patcher/chains/hooks.h"
#include "patcher/chains/stub_pool.h"
#include "patcher/objects/objects.h"

#include <errno.h>
#include <stdlib.h>

enum { LANES = 4 };

static struct route *unused_routes; /* listed through next_of_symbol */

/* Every link of a route. */
#define EACH_IN(name, route) \
    for (struct link *name = (route)->links; (name); (name) = (name)->next_of_route) /* NOLINT */

uint64_t routes_tick(void)
{
    static uint64_t now;
    return ++now;
}

static struct rank rank_of(const struct hook *hook)
{
    return (struct rank){hook->priority, hook->added};
}

static bool is_before(struct rank a, struct rank b)
{
    return a.priority != b.priority ? a.priority < b.priority : a.added < b.added;
}

/* Both are false for a link in a lane that the route has left. */
static bool is_live(const struct link *link)
{
    return link->hook && link->lane == link->route->lane;
}

static bool is_idle(const struct link *link)
{
    return !link->hook && link->lane == link->route->lane;
}

/* Whether an idle link, or its stub, may serve at `rank`, by the rule in routes.h. */
static bool may_move(const struct link *idle, struct rank rank)
{
    EACH_IN (link, idle->route)
        if (is_live(link) && link->rank.added < idle->idle_since &&
            is_before(link->rank, idle->rank) != is_before(link->rank, rank))
            return false;
    return true;
}

static bool runs(const struct link *link, const struct hook *hook)
{
    return link->function == hook->function && link->words == hook->words &&
           link->exact == hook->exact &&
           (link->resume ? link->resume->abi.data : NULL) == hook->adapter;
}

static bool has_data_of(const struct link *link, const struct hook *hook)
{
    return hook->bind || link->abi.data == hook->data;
}

/* A thread may still be inside a removed hook, reading its data. So a link goes at once only to an
 * equal hook. To bound their number, it goes to another when it is the longest idle of many. */
static struct link *reusable_link(const struct route *route, const struct hook *hook)
{
    enum { MANY = 8 };
    struct link *oldest = NULL;
    int idle = 0;
    EACH_IN (link, route) {
        if (!is_idle(link) || !runs(link, hook) || !may_move(link, rank_of(hook)))
            continue;
        if (has_data_of(link, hook))
            return link;
        oldest = !idle++ || link->idle_since < oldest->idle_since ? link : oldest;
    }
    return idle >= MANY ? oldest : NULL;
}

static struct link *new_link(struct route *route, const struct hook *hook)
{
    struct link *link = calloc(hook->adapter ? 2 : 1, sizeof *link);
    if (!link) {
        fail(ENOMEM, "no memory to hook %s", hook->symbol);
        return NULL;
    }
    *link = (struct link){.abi.size = sizeof link->abi,
                          .thunk = arch_thunk_pass,
                          .function = hook->function,
                          .words = hook->words,
                          .steer = exact_enter,
                          .exact = hook->exact,
                          .route = route,
                          .lane = route->lane};
    if (!hook->adapter)
        return link;
    if (!(link->abi.next = stub_take(hook->symbol))) {
        free(link);
        return NULL;
    }
    link->resume = link + 1;
    *link->resume = (struct link){.abi.data = (void *)hook->adapter,
                                  .thunk = arch_thunk_capture,
                                  .function = (reltap_function)hook->adapter->resume,
                                  .words = HOOK_FRAME,
                                  .route = route};
    stub_point(link->abi.next, link->resume);
    return link;
}

/* Gives a link, new or listed, a rank and the place in its route's list that goes with it. */
static void place(struct link *link, struct rank rank)
{
    struct link **at = &link->route->links;
    while (*at && *at != link)
        at = &(*at)->next_of_route;
    if (*at)
        *at = link->next_of_route;
    for (at = &link->route->links; *at && is_before(rank, (*at)->rank);)
        at = &(*at)->next_of_route;
    __atomic_signal_fence(__ATOMIC_RELEASE);
    link->rank = rank;
    link->next_of_route = *at;
    STORE(*at, link, RELEASE);
}

static bool belongs(const struct route *route, const struct hook *hook)
{
    const void *original = (const void *)route->abi.original;
    return !route->retired && original && (!hook->bit || hook->bit & route->chosen) &&
           (!hook->suits || hook->suits(original));
}

/* Sees that the hook has a link in the route's lane, if it belongs there, for `connect` to put in
 * the chain. */
static bool join(struct route *route, const struct hook *hook)
{
    EACH_IN (link, route)
        if (is_live(link) && link->hook == hook)
            return true;
    if (!belongs(route, hook))
        return true;
    struct link *link = reusable_link(route, hook);
    if (!link && !(link = new_link(route, hook)))
        return false;
    place(link, rank_of(hook));
    link->listed =
        (reltap_debug_hook){.size = sizeof link->listed,
                            .priority = hook->priority < INT32_MIN   ? INT32_MIN
                                        : hook->priority > INT32_MAX ? INT32_MAX
                                                                     : (int32_t)hook->priority,
                            .function = hook->function,
                            .owner = hook->owner};
    void *data = hook->bind ? hook->bind(hook, route->abi.original) : hook->data;
    STORE(link->abi.data, data, RELEASE);
    STORE(link->hook, hook, RELEASE);
    return true;
}

static bool join_all(struct route *route)
{
    for (const struct hook *hook = route->symbol->hooks; hook; hook = hook->next)
        if (!join(route, hook))
            return false;
    return true;
}

static bool give_stub(struct link *link)
{
    EACH_IN (idle, link->route) {
        if (is_idle(idle) && idle->stub && may_move(idle, link->rank)) {
            reltap_function stub = idle->stub;
            idle->stub = NULL;
            STORE(link->stub, stub, RELEASE);
            return true;
        }
    }
    return (link->stub = stub_take(link->route->abi.symbol));
}

static bool is_foreign(const struct route *route)
{
    return !span_is_empty(route->wrapper);
}

/* Whether another interposer may bring to this route a call that our hooks have seen. */
static bool checks_arrivals(const struct route *route)
{
    for (route = route->symbol->routes; route; route = route->next_of_symbol)
        if (is_foreign(route))
            return true;
    return false;
}

/* Every live link needs a stub, except a first one that the route's own stub enters. */
static bool give_stubs(const struct route *route)
{
    struct link *later = NULL;
    EACH_IN (link, route) {
        if (!is_live(link))
            continue;
        if (later && !later->stub && !give_stub(later))
            return false;
        later = link;
    }
    return !later || later->stub || !checks_arrivals(route) || give_stub(later);
}

/* Chains the live links, last first. A call that has come back from a wrapper still passes the
 * library's last hooks, for a release had better be heard twice than not at all. */
static void connect(struct route *route)
{
    struct link *later = NULL;
    reltap_function next = is_foreign(route) ? route->departure.stub : route->abi.original;
    reltap_function past_users = next;
    EACH_IN (link, route) {
        if (!is_live(link))
            continue;
        reltap_link *way_out = link->resume ? &link->resume->abi : &link->abi;
        STORE(way_out->next, next, RELEASE);
        if (link->exact)
            exact_connect(link);
        STORE(link->thunk, link_thunk(link), RELEASE);
        if (link->stub)
            stub_point(link->stub, link);
        link->listed.next = later ? &later->listed : NULL;
        later = link;
        next = link->stub;
        past_users = link->rank.priority > INT32_MAX ? next : past_users;
    }
    route->abi.hooks = later ? &later->listed : NULL;
    if (later && next && checks_arrivals(route)) {
        STORE(route->arrival.abi.next, next, RELEASE);
        STORE(route->arrival.abi.data, (void *)past_users, RELEASE);
        later = &route->arrival;
    }
    stub_point(route->abi.stub, later ? later : &route->end);
}

static bool reconnect(const struct symbol *symbol)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol) {
        if (!give_stubs(route))
            return false;
        connect(route);
    }
    return true;
}

/* A link with an adapter keeps its thunk, since its `next` expects other arguments: links.c passes
 * its calls on. */
static void make_idle(struct link *link)
{
    link->idle_since = routes_tick();
    if (!link->resume)
        STORE(link->thunk, arch_thunk_pass, RELEASE);
    STORE(link->hook, NULL, RELEASE);
}

/* Takes one hook out of every lane, or with NULL all hooks. */
static void leave(struct route *route, const struct hook *hook)
{
    EACH_IN (link, route)
        if (link->hook && (!hook || link->hook == hook))
            make_idle(link);
    connect(route);
}

/* Whether a call that an equal hook has seen already could come to this one. */
static bool could_see_twice(const struct route *route, const struct hook *hook)
{
    EACH_IN (link, route)
        if (is_idle(link) && runs(link, hook) && has_data_of(link, hook) &&
            is_before(link->rank, rank_of(hook)) && !may_move(link, rank_of(hook)))
            return true;
    return false;
}

static bool add_to_route(struct route *route, const struct hook *hook)
{
    unsigned lane = route->lane;
    bool change = belongs(route, hook) && could_see_twice(route, hook);
    route->lane = (lane + change) % LANES;
    if (!(change ? join_all(route) : join(route, hook)) || !give_stubs(route)) {
        route->lane = lane;
        return false;
    }
    connect(route);
    return true;
}

int routes_add_hook(struct symbol *symbol, const struct hook *hook)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol)
        if (!add_to_route(route, hook))
            return -ENOMEM;
    return 0;
}

void routes_remove_hook(struct symbol *symbol, const struct hook *hook)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol)
        leave(route, hook);
}

void routes_mend(struct symbol *symbol)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol) {
        EACH_IN (link, route)
            if (link->hook && (!link->hook->entry || !belongs(route, link->hook)))
                make_idle(link);
        if (join_all(route) && give_stubs(route))
            connect(route);
    }
}

static struct route *take_route(const struct symbol *symbol)
{
    struct route *route = unused_routes;
    if (route) {
        unused_routes = route->next_of_symbol;
        __atomic_signal_fence(__ATOMIC_RELEASE);
        return route;
    }
    if (!(route = calloc(1, sizeof *route))) {
        fail(ENOMEM, "no memory to hook %s", symbol->name);
        return NULL;
    }
    route->abi = (reltap_debug_route){.size = sizeof route->abi,
                                      .next = debug_block.routes,
                                      .symbol = symbol->name,
                                      .stub = stub_take(symbol->name)};
    if (!route->abi.stub) {
        free(route);
        return NULL;
    }
    route->end = (struct link){.thunk = arch_thunk_pass, .route = route};
    route->arrival =
        (struct link){.thunk = arch_thunk_steer, .steer = foreign_arrive, .route = route};
    route->departure =
        (struct link){.thunk = arch_thunk_steer, .steer = foreign_depart, .route = route};
    STORE(debug_block.routes, &route->abi, RELEASE);
    return route;
}

/* No call can finish in this route any more, so any symbol may have it, links and stubs and all. */
static void give_back(struct route *route)
{
    leave(route, NULL);
    EACH_IN (link, route) {
        link->idle_since = 0;
        exact_forget(link);
    }
    route->wrapper = (struct span){0};
    route->beneath = NULL;
    route->witness = NULL;
    route->abi.original = NULL;
    for (struct route **at = &route->symbol->routes; *at; at = &(*at)->next_of_symbol) {
        if (*at == route) {
            STORE(*at, route->next_of_symbol, RELEASE);
            break;
        }
    }
    STORE(route->next_of_symbol, unused_routes, RELEASE);
    STORE(unused_routes, route, RELEASE);
    reconnect(route->symbol);
}

struct route *route_for(struct symbol *symbol, void *original, uint64_t chosen)
{
    struct route *route = symbol->routes;
    while (route && (route->retired || route->abi.original != original || route->chosen != chosen))
        route = route->next_of_symbol;
    if (route || !(route = take_route(symbol)))
        return route;
    route->abi.symbol = symbol->name;
    route->end.abi.next = route->departure.abi.next = original;
    route->symbol = symbol;
    route->chosen = chosen;
    route->retired = false;
    route->in_object = objects_at(original);
    route->next_of_symbol = symbol->routes;
    STORE(route->abi.original, (reltap_function)original, RELEASE);
    STORE(symbol->routes, route, RELEASE);
    if (!join_all(route) || !give_stubs(route)) {
        give_back(route);
        return NULL;
    }
    connect(route);
    return route;
}

bool route_mark_foreign(struct route *route, reltap_function beneath)
{
    if (is_foreign(route))
        return true;
    if (!route->departure.stub && !(route->departure.stub = stub_take(route->abi.symbol)))
        return false;
    route->beneath = beneath;
    stub_point(route->departure.stub, &route->departure);
    const struct object *object = objects_at(route->abi.original);
    uintptr_t start = (uintptr_t)route->abi.original;
    route->wrapper = object ? object->extent : (struct span){start, start + page_size()};
    return reconnect(route->symbol);
}

struct route *route_at(const void *function)
{
    const struct link *link = stub_link(function);
    return link && link->route && (const void *)link->route->abi.stub == function ? link->route
                                                                                  : NULL;
}

void route_retire(struct route *route, reltap_function end)
{
    route->retired = true;
    STORE(route->end.abi.next, end, RELEASE);
    STORE(route->departure.abi.next, end, RELEASE);
    leave(route, NULL);
}

bool routes_forget_unloaded(void)
{
    bool any = false;
    for (reltap_debug_route *abi = debug_block.routes; abi; abi = abi->next) {
        struct route *route = CONTAINER(abi, struct route, abi);
        if (route->in_object && abi->original && !objects_at(abi->original)) {
            give_back(route);
            any = true;
        }
    }
    return any;
}
