#include "patcher/dlsym.h"

#include "patcher/chains/routes.h"
#include "patcher/gotcha.h"
#include "patcher/lock.h"
#include "patcher/objects/scope.h"
#include "patcher/sites.h"
#include "patcher/slots.h"

#include <dlfcn.h>

struct request {
    void *handle;
    struct query query;
    const reltap_link *link;
    const void *caller;
    void *stub; /* the answer, if it is ours to give */
};

static void (*catch_up)(void);
static const char *escaped;

static void *ask_loader(const struct request *request)
{
    void *(*next)(void *, const char *, const char *) = (void *)link_next(request->link);
    return next(request->handle, request->query.name, request->query.version);
}

/* Only the loader can ask the LD_AUDIT libraries, and only about what it would find for us too. */
static void *ask_auditors(const struct request *request, const void *function)
{
    struct request ours = *request;
    ours.handle = RTLD_DEFAULT;
    const struct object *self = objects_at(&catch_up);
    return self && function == scope_find(self, &ours.query) ? ask_loader(&ours) : NULL;
}

/* GOTCHA's dlsym answers with a tool's wrapper for a function that is wrapped. */
static void *ask_gotcha(const struct request *request)
{
    if (!gotcha_owns(CONTAINER(request->link, struct link, abi)->route->abi.original))
        return NULL;
    void *function = ask_loader(request);
    const struct object *object = objects_at(function);
    return object && !image_find(&object->image, &request->query) ? function : NULL;
}

/* For the two special handles the loader searches on behalf of its caller, which would be us. */
static void *find(const struct request *request, const struct object *caller)
{
    if (request->handle == RTLD_NEXT || request->handle == RTLD_DEFAULT) {
        bool next = request->handle == RTLD_NEXT;
        void *function = (next ? scope_find_next : scope_find)(caller, &request->query);
        if (function && objects_are_audited())
            return ask_auditors(request, function);
        if (!next)
            ask_loader(request); /* which keeps the definer loaded, as the caller may count on */
        return function;
    }
    void *address = ask_loader(request);
    const struct object *definer = objects_at(address);
    return definer && segments_flags_at(&definer->segments, address) & PF_X ? address : NULL;
}

/* Most lookups are of no concern, and need not wait for our lock. */
static bool may_concern_us(const struct request *request)
{
    if (symbol_find(request->query.name))
        return true;
    if (request->handle == RTLD_DEFAULT || request->handle == RTLD_NEXT)
        return !sites_hear_unloading(); /* without the loader's sites, objects are often missed */
    const struct link_map *map = request->handle;
    return !objects_describe(map->l_ld, &(reltap_object){0});
}

static int answer(void *argument)
{
    struct request *request = argument;
    catch_up();
    struct symbol *symbol = symbol_find(request->query.name);
    /* Where we may not write code, neither may those who would ask in order to overwrite it. */
    if (!symbol || !objects_first() ||
        (symbol_flags(symbol) & HOOK_UNLISTED && !sites_are_denied()))
        return 0;
    const struct object *caller = objects_at(request->caller);
    caller = caller ? caller : objects_first();
    uint64_t chosen;
    if (!symbol_wants(symbol, &caller->abi, &chosen))
        return 0;
    void *function = ask_gotcha(request);
    function = function ? function : find(request, caller);
    if (!function || slots_is_stand_in(symbol->name, function))
        return 0;
    /* An interposer that asks for the real function will pass on calls that were hooked already. */
    if (!span_holds(&caller->extent, function) &&
        image_find(&caller->image, &(struct query){.name = symbol->name, .newest = true}))
        return 0;
    struct route *route = route_for(symbol, function, chosen);
    request->stub = route ? (void *)route->abi.stub : NULL;
    if (!route) {
        escaped = symbol->name;
        catch_up();
    }
    return 0;
}

static bool on_dlsym(long arguments[7], const reltap_link *link, void *caller)
{
    bool versioned = link_data(link);
    struct request request = {
        .handle = (void *)arguments[0],
        .query = {.name = (const char *)arguments[1],
                  .version = versioned ? (const char *)arguments[2] : NULL,
                  .newest = true,
                  .stand_in = true},
        .link = link,
        .caller = caller,
    };
    if (patcher_is_busy() || !request.query.name || !may_concern_us(&request))
        return false;
    patcher_locked(answer, &request);
    if (request.stub)
        arguments[0] = (long)request.stub;
    return request.stub;
}

int dlsym_set_hooks(bool wanted, void (*look_around)(void))
{
    static struct hook plain = {.symbol = "dlsym", BUILT_IN_HOOK(on_dlsym, HOOK_GATE)};
    static struct hook versioned = {
        .symbol = "dlvsym", BUILT_IN_HOOK(on_dlsym, HOOK_GATE), .data = &versioned};
    catch_up = look_around;
    escaped = wanted ? escaped : NULL;
    int result = hook_set(&plain, wanted);
    return result ? result : hook_set(&versioned, wanted);
}

const char *dlsym_escaped(void)
{
    return escaped;
}
