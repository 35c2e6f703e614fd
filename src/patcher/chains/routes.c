#include "patcher/chains/routes.h"

#include "base/debug.h"
#include "base/error.h"
#include "patcher/objects/objects.h"

#include <errno.h>
#include <stdlib.h>

struct link *stub_links[STUB_COUNT];
static struct route *stub_routes[STUB_COUNT];
static size_t stubs_taken;

static size_t stub_index(const void *function)
{
    return ((uintptr_t)function - (uintptr_t)arch_stubs) / STUB_BYTES;
}

struct route *route_at(const void *function)
{
    size_t index = stub_index(function);
    return index < stubs_taken ? stub_routes[index] : NULL;
}

/* Returns zeroed memory for something that needs a stub, and the stub. */
static void *with_stub(size_t size, const char *symbol, reltap_function *stub)
{
    void *memory = stubs_taken < STUB_COUNT ? calloc(1, size) : NULL;
    if (memory)
        *stub = (reltap_function)(arch_stubs + STUB_BYTES * stubs_taken++);
    else
        fail(ENOMEM, "cannot hook %s: out of memory, or all %d stubs are taken", symbol,
             STUB_COUNT);
    return memory;
}

static reltap_function thunk_for(uint64_t words)
{
    if (words == HOOK_GATE)
        return arch_thunk_gate;
    if (words == RELTAP_HOOK_VARIADIC)
        return arch_thunk_variadic;
    return words < COUNT(arch_thunk_registers) ? arch_thunk_registers[words] : arch_thunk_frame;
}

static struct link *link_of(const struct route *route, const struct hook *hook)
{
    struct link *link = route->links;
    while (link && link->hook != hook)
        link = link->next_of_route;
    return link;
}

/* A thread may still be inside a removed hook, reading its link. So a link goes at once only to an
 * equal hook. To bound their number, it goes to another when it is the longest idle of many. */
static struct link *reusable_link(const struct route *route, const struct hook *hook)
{
    enum { MANY = 8 };
    struct link *oldest = NULL;
    int idle = 0;
    for (struct link *link = route->links; link; link = link->next_of_route) {
        if (link->hook || link->function != hook->function || link->words != hook->words)
            continue;
        if (link->priority == hook->priority && (hook->bind || link->shown.data == hook->data))
            return link;
        oldest = !idle++ || link->idle_since < oldest->idle_since ? link : oldest;
    }
    return idle >= MANY ? oldest : NULL;
}

static struct link *idle_link(struct route *route, const struct hook *hook)
{
    struct link *link = reusable_link(route, hook);
    reltap_function stub;
    if (link || !(link = with_stub(sizeof *link, hook->symbol, &stub)))
        return link;
    *link = (struct link){.shown.size = sizeof link->shown,
                          .thunk = arch_thunk_pass,
                          .function = hook->function,
                          .words = hook->words,
                          .stub = stub,
                          .next_of_route = route->links};
    stub_links[stub_index(stub)] = link;
    return route->links = link;
}

/* Gives the hook a link in the route, if it belongs there, for `connect` to put in the chain. */
static int join(struct route *route, const struct hook *hook)
{
    if (route->retired || !route->shown.original || (hook->bit && !(hook->bit & route->chosen)))
        return 0;
    struct link *link = idle_link(route, hook);
    if (!link)
        return -ENOMEM;
    link->hook = hook;
    link->priority = hook->priority;
    link->listed =
        (reltap_debug_hook){.size = sizeof link->listed,
                            .priority = hook->priority < INT32_MIN   ? INT32_MIN
                                        : hook->priority > INT32_MAX ? INT32_MAX
                                                                     : (int32_t)hook->priority,
                            .function = hook->function,
                            .owner = hook->owner};
    void *data = hook->bind ? hook->bind(hook, route->shown.original) : hook->data;
    if (link->shown.data != data)
        STORE(link->shown.data, data, RELEASE);
    return 0;
}

static void leave(struct link *link)
{
    static uint64_t clock;
    link->hook = NULL;
    link->idle_since = clock++;
    STORE(link->thunk, arch_thunk_pass, RELEASE);
}

/* Chains the links of `hook` and those after it, last first. Returns the first, or NULL. */
static struct link *connect_from(struct route *route, const struct hook *hook)
{
    if (!hook)
        return NULL;
    struct link *rest = connect_from(route, hook->next), *link = link_of(route, hook);
    if (!link)
        return rest;
    reltap_function next = rest ? rest->stub : route->shown.original;
    link->listed.next = rest ? &rest->listed : NULL;
    if (link->shown.next != next)
        STORE(link->shown.next, next, RELEASE);
    STORE(link->thunk, thunk_for(link->words), RELEASE);
    return link;
}

static void connect(struct route *route, const struct symbol *symbol)
{
    struct link *first = connect_from(route, symbol->hooks);
    route->shown.hooks = first ? &first->listed : NULL;
    STORE(stub_links[stub_index(route->shown.stub)], first ? first : &route->end, RELEASE);
}

static void empty(struct route *route, const struct symbol *symbol)
{
    for (struct link *link = route->links; link; link = link->next_of_route)
        leave(link);
    connect(route, symbol);
}

static struct route *idle_route(struct symbol *symbol)
{
    struct route *route = symbol->routes;
    while (route && route->shown.original)
        route = route->next_of_symbol;
    reltap_function stub;
    if (route || !(route = with_stub(sizeof *route, symbol->name, &stub)))
        return route;
    route->shown = (reltap_debug_route){.size = sizeof route->shown,
                                        .next = debug_block.routes,
                                        .symbol = symbol->name,
                                        .stub = stub};
    route->end.thunk = arch_thunk_pass;
    route->next_of_symbol = symbol->routes;
    stub_routes[stub_index(stub)] = route;
    debug_block.routes = &route->shown;
    return symbol->routes = route;
}

struct route *route_for(struct symbol *symbol, void *original, uint64_t chosen)
{
    struct route *route = symbol->routes;
    while (route &&
           (route->retired || route->shown.original != original || route->chosen != chosen))
        route = route->next_of_symbol;
    if (route || !(route = idle_route(symbol)))
        return route;
    route->shown.original = route->end.shown.next = original;
    route->chosen = chosen;
    route->retired = false;
    route->in_object = objects_at(original);
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next) {
        if (join(route, hook)) {
            empty(route, symbol);
            route->shown.original = NULL;
            return NULL;
        }
    }
    connect(route, symbol);
    return route;
}

void route_retire(struct symbol *symbol, struct route *route)
{
    route->retired = true;
    empty(route, symbol);
}

bool routes_forget_unloaded(void)
{
    bool any = false;
    for (struct symbol *symbol = symbol_first(); symbol; symbol = symbol->next) {
        for (struct route *route = symbol->routes; route; route = route->next_of_symbol) {
            if (route->in_object && route->shown.original && !objects_at(route->shown.original)) {
                empty(route, symbol);
                route->shown.original = NULL;
                any = true;
            }
        }
    }
    return any;
}

int routes_add_hook(struct symbol *symbol, const struct hook *hook)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol) {
        if (join(route, hook))
            return -ENOMEM;
        connect(route, symbol);
    }
    return 0;
}

void routes_remove_hook(struct symbol *symbol, const struct hook *hook)
{
    for (struct route *route = symbol->routes; route; route = route->next_of_symbol) {
        struct link *link = link_of(route, hook);
        if (link) {
            leave(link);
            connect(route, symbol);
        }
    }
}
