#include "walks.h"

#include "base/sys.h"
#include "import/relay.h"

#include <link.h>
#include <pthread.h>

typedef int visit_fn(struct dl_phdr_info *object, size_t size, void *argument);

struct walk {
    visit_fn *visit;
    void *argument;
    void (*afterwards)(void);
};

/* They change under the walk's lock, and `deferred` is for `walker` alone. They are not
 * thread-local, since reaching such a variable may allocate, and allocators walk too. */
static pthread_t walker;
static void (*deferred)(void);

static bool is_walking(void)
{
    return LOAD(walker, RELAXED) == pthread_self();
}

void walks_run_outside(void (*act)(void))
{
    if (is_walking())
        deferred = act;
    else
        act();
}

static int on_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct walk *walk = argument;
    STORE(walker, pthread_self(), RELEASE);
    int result = walk->visit(object, size, walk->argument);
    if (deferred)
        walk->afterwards = deferred;
    deferred = NULL;
    STORE(walker, 0, RELEASE);
    return result;
}

static int on_walk(visit_fn *visit, void *argument, const reltap_link *link)
{
    __typeof__(dl_iterate_phdr) *next = (__typeof__(next))next_in_chain(link);
    if (is_walking())
        return next(visit, argument);
    struct walk walk = {visit, argument};
    int result = next(on_object, &walk);
    if (walk.afterwards)
        walk.afterwards();
    return result;
}

/* A walk lists the namespace of its caller, which would then be us. */
static int is_in_namespace(const reltap_object *object, void *link_namespace)
{
    return object->link_namespace == (uintptr_t)link_namespace;
}

int walks_follow(const reltap_host *host)
{
    const reltap_events_service *events = host->query(RELTAP_SERVICE_EVENTS);
    reltap_object own = {.size = sizeof own};
    int result = events->find_object(&walker, &own);
    const reltap_hook_options hooks[] = {
        {sizeof *hooks, .symbol = "dl_iterate_phdr", .function = (reltap_function)on_walk,
         .words = 2, .data = (void *)(uintptr_t)own.link_namespace, .accept = is_in_namespace},
        {0},
    };
    return result < 0 ? result : add_optional_hooks(host, hooks);
}
