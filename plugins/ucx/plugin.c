/* Makes reltap the source of UCX's "memory was unmapped" event, which its registration caches
 * live by. UCX installs its own hooks when a handler first asks for the event, unless told by then
 * that it comes from outside. Its handlers are written to run inside the allocator, so releases
 * are passed straight on.
 *
 * UCX enters a region in its cache before pinning it, and queues the events that come meanwhile.
 *
 * The plugin must open before libucs starts, so it uses neither dlopen nor dlsym. */
#include "base/sys.h"
#include "import/exports.h"
#include "import/known.h"
#include "import/locks.h"
#include "import/relay.h"
#include "import/report.h"
#include "rcache.h"
#include "ucm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* One that we feed. They are listed, not counted, since a call passes the hook of every load. */
struct handler {
    struct handler *next;
    ucm_callback *callback;
    void *argument;
};

/* Filled once, under LOCK_IMPORT and before `serving` is first set. libucm then stays loaded, as
 * it does when it installs its own hooks. The rest change under that lock. `orphaned` says that
 * caches have outlived the plugin, and that UCX has no hooks for them. */
static struct libucm ucm;
static atomic_bool serving, orphaned;
static struct handler *handlers;

static _Thread_local bool making_cache; /* one whose registrations we will see */

static bool on_release(uintptr_t start, uintptr_t end, uint32_t flags)
{
    bool feeds = serving;
    if (feeds)
        ucm.vm_munmap((void *)start, end - start);
    return feeds;
}

/* UCX never asks whether an entry is still good. So one whose release may go unheard is dropped
 * from the cache as soon as it is made; its holder keeps it until the put. */
void after_pinning(uintptr_t start, uintptr_t end, bool watched)
{
    if (serving ? !watched || !relay_is_trusted() : orphaned) {
        ucm.vm_munmap((void *)start, end - start);
        relay_count_uncached();
    }
}

/* `member` may be in libucm, or in a hook in front of it. */
static void *ucm_symbol(const void *member, const char *name)
{
    void *symbol = export_of(member, name);
    return symbol ? symbol : export_in("libucm[.-]*", name);
}

static bool find(struct libucm *found, const void *member)
{
    *found = (struct libucm){
        ucm_symbol(member, "ucm_vm_munmap"),
        ucm_symbol(member, "ucm_set_external_event"),
        ucm_symbol(member, "ucm_unset_external_event"),
        ucm_symbol(member, "ucm_set_event_handler"),
        ucm_symbol(member, "ucm_unset_event_handler"),
        ucm_symbol(member, "ucm_prevent_dl_unload"),
    };
    return found->vm_munmap && found->set_external && found->unset_external && found->set_handler &&
           found->unset_handler && found->prevent_unload;
}

/* Only libucp has the version. Without it, ucm_set_global_opts shows 1.13 or later, and the cache's
 * layout is checked as it is made. */
static bool is_known(const void *member)
{
    void (*get_version)(unsigned *, unsigned *, unsigned *) =
        export_in("libucp[.-]*", "ucp_get_version");
    unsigned major, minor, release;
    if (!get_version)
        return ucm_symbol(member, "ucm_set_global_opts");
    get_version(&major, &minor, &release);
    return standing_of(CACHE_UCX, NULL, major, minor) == REPLACEABLE;
}

/* Returns NULL, or why this copy of UCX is to keep its own hooks whatever the coverage. */
static const char *obstacle(struct libucm *found, const void *member)
{
    if (!find(found, member) || !is_known(member))
        return "this is not a version whose hooks reltap replaces";
    if (ucm.vm_munmap && ucm.vm_munmap != found->vm_munmap)
        return "this is a second copy of UCX";
    return relay_keeps_hooks() ? HOOKS_ARE_KEPT : NULL;
}

/* By default UCX overwrites libc when it is first given its settings, as it loads. If events are
 * off at that moment, it waits until it needs the hooks. The settings are a variable of libucs's.
 */
static void on_settings(struct ucm_settings *settings, const reltap_link *link)
{
    void (*next)(struct ucm_settings *) = (__typeof__(next))next_in_chain(link);
    struct libucm found;
    if (settings->enable_events && settings->mmap_hook_mode == UCM_HOOK_MODE_BISTRO &&
        !getenv("UCX_MEM_MMAP_HOOK_MODE") && !obstacle(&found, (void *)next) && relay_start()) {
        settings->enable_events = 0;
        next(settings);
        settings->enable_events = 1;
    }
    next(settings);
}

/* Returns whether it is this copy of UCX that we feed. */
static bool serve(const void *member)
{
    struct libucm found;
    const char *why_not = obstacle(&found, member);
    if (why_not && !serving)
        relay_leave_alone("%s", why_not);
    if (!relay_start() || why_not)
        return !why_not && serving;
    found.prevent_unload();
    lock(LOCK_IMPORT);
    if (!ucm.vm_munmap)
        ucm = found;
    if (!serving && relay_is_open()) {
        serving = true;
        orphaned = false;
        ucm.set_external(UCM_EVENT_VM_UNMAPPED);
        accounts.of[CACHE_UCX].external = (void *)ucm.vm_munmap;
    }
    unlock(LOCK_IMPORT);
    return serving;
}

static void note_handler(ucm_callback *callback, void *argument, bool present)
{
    lock(LOCK_IMPORT);
    struct handler **link = &handlers, *handler;
    while ((handler = *link) && (handler->callback != callback || handler->argument != argument))
        link = &handler->next;
    if (handler && !present) {
        *link = handler->next;
        free(handler);
    } else if (!handler && present && serving && (*link = malloc(sizeof **link))) {
        **link = (struct handler){NULL, callback, argument};
    }
    if (handlers)
        relay_show(RELTAP_PLUGIN_ACTIVE, "in use as UCX's source of unmap events");
    else if (serving)
        relay_show(RELTAP_PLUGIN_READY, "UCX has no handler for unmap events");
    unlock(LOCK_IMPORT);
}

/* A handler that is not a cache's may care about any memory. */
static ucs_status on_set_handler(int events, int priority, ucm_callback *callback, void *argument,
                                 const reltap_link *link)
{
    __typeof__(ucm.set_handler) next = (__typeof__(next))next_in_chain(link);
    bool fed = events & UCM_EVENT_VM_UNMAPPED && serve((void *)next);
    if (fed && !making_cache)
        relay_pass_everything(true);
    ucs_status status = next(events, priority, callback, argument);
    if (fed && status == UCS_OK)
        note_handler(callback, argument, true);
    return status;
}

static void on_unset_handler(int events, ucm_callback *callback, void *argument,
                             const reltap_link *link)
{
    ((__typeof__(ucm.unset_handler))next_in_chain(link))(events, callback, argument);
    if (events & UCM_EVENT_VM_UNMAPPED)
        note_handler(callback, argument, false);
}

static ucs_status on_test_events(int events, const reltap_link *link)
{
    if (serving)
        relay_pass_everything(true);
    return ((ucs_status(*)(int))next_in_chain(link))(events);
}

/* Open MPI may feed UCX from its own hooks. */
static void on_set_external(int events, const reltap_link *link)
{
    __typeof__(ucm.set_external) next = (__typeof__(next))next_in_chain(link);
    if (events & UCM_EVENT_VM_UNMAPPED) {
        accounts.of[CACHE_UCX].external = ucm_symbol((void *)next, "ucm_vm_munmap");
        accounts.of[CACHE_UCX].through_open_mpi = export_in("*open-pal*", "opal_memory");
    }
    next(events);
}

static ucs_status on_make_cache(void *parameters, const char *name, void *statistics, void **cache,
                                const reltap_link *link)
{
    ucs_status (*next)(void *, const char *, void *, void **) =
        (__typeof__(next))next_in_chain(link);
    bool follows = is_known(NULL) && rcache_wants_releases(parameters);
    making_cache = follows;
    ucs_status status = next(parameters, name, statistics, cache);
    making_cache = false;
    if (!follows || status != UCS_OK)
        return status;
    if (rcache_follow(*cache, parameters))
        accounts.of[CACHE_UCX].sees_registrations = true;
    else if (serving)
        relay_pass_everything(true);
    return status;
}

/* Later versions have a seventh parameter. For earlier ones a stray word is passed and ignored. */
static ucs_status on_cache_get(long a, long b, long c, long d, long e, long f, long g,
                               const reltap_link *link)
{
    ucs_status (*next)(long, long, long, long, long, long, long) =
        (__typeof__(next))next_in_chain(link);
    relay_before_lookup();
    return next(a, b, c, d, e, f, g);
}

/* UCX maps its cache's tables inside its handler, and so perhaps inside malloc. In every mode but
 * its default it would first look mmap up, with dlopen. */
static void *on_map_tables(void *address, size_t length, int protection, int flags, int file,
                           off_t offset, const reltap_link *link)
{
    if (flags & MAP_FIXED)
        return ((__typeof__(mmap) *)next_in_chain(link))(address, length, protection, flags, file,
                                                         offset);
    long result = sys6(SYS_mmap, (long)address, (long)length, protection, flags, file, offset);
    if (!sys_failed(result))
        return (void *)result;
    errno = (int)-result;
    return MAP_FAILED;
}

#define HOOK(name, function, count)                                                    \
    {                                                                                  \
        sizeof *hooks, .symbol = (name), (reltap_function)(function), .words = (count) \
    }
static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "ucm_orig_mmap", .function = (reltap_function)on_map_tables,
     .words = 6, .callers = "libucs[.-]*"},
    {sizeof *hooks, .symbol = "ucm_set_global_opts", .function = (reltap_function)on_settings,
     .words = 1, .callers = "libucs[.-]*"},
    HOOK("ucm_set_event_handler", on_set_handler, 4),
    HOOK("ucm_unset_event_handler", on_unset_handler, 3),
    HOOK("ucm_set_external_event", on_set_external, 1),
    HOOK("ucm_test_external_events", on_test_events, 1),
    HOOK("ucs_rcache_create", on_make_cache, 4),
    HOOK("ucs_rcache_get", on_cache_get, 7),
    {0},
};

static void ignore_event(int type, void *event, void *argument)
{
}

/* Returns whether that leaves a handler with no source. */
static bool stop_serving_if_last(void)
{
    bool orphans = false;
    lock(LOCK_IMPORT);
    if (serving && !relay_is_open()) {
        ucm.unset_external(UCM_EVENT_VM_UNMAPPED);
        accounts.of[CACHE_UCX].external = NULL;
        orphaned = orphans = handlers;
        serving = false;
        for (struct handler *handler; (handler = handlers); free(handler))
            handlers = handler->next;
    }
    unlock(LOCK_IMPORT);
    return orphans;
}

/* Asking for the event makes UCX install its own hooks for the caches that outlive us. */
static const char *hand_back(void)
{
    if (!stop_serving_if_last())
        return NULL;
    bool hooked = ucm.set_handler(UCM_EVENT_VM_UNMAPPED, 0, ignore_event, NULL) == UCS_OK;
    if (hooked) {
        ucm.unset_handler(UCM_EVENT_VM_UNMAPPED, ignore_event, NULL);
        orphaned = false;
    }
    ucm.vm_munmap(NULL, ADDRESS_LIMIT);
    return hooked ? NULL
                  : "a UCX registration cache outlives the ucx plugin, and UCX's own hooks are "
                    "off: it will hear of no release, so it is kept empty";
}

static const struct served_library ucx = {
    .cache = CACHE_UCX,
    .waiting = "UCX has not asked for unmap events",
    .on_release = on_release,
    .hand_back = hand_back,
    .hooks = hooks,
};

static int open_plugin(const reltap_host *host, void **state)
{
    return relay_open(host, &ucx, state);
}

static const reltap_option options[] = {COMMON_OPTIONS, {0}};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "ucx",
    .version = RELTAP_VERSION,
    .summary = "keeps UCX's registration cache correct",
    .options = options,
    .open = open_plugin,
    .close = relay_close,
    .last_call = relay_last_call,
};
