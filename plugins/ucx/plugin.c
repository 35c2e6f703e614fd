/* Makes reltap the source of UCX's "memory was unmapped" event, which its registration caches
 * live by. UCX installs its own hooks when a handler first asks for the event, unless told by then
 * that it comes from outside. Its handlers are written to run inside the allocator, so releases
 * are passed straight on.
 *
 * UCX enters a region in its cache before pinning it, and queues the events that come meanwhile. So
 * hearing each release again after its system call is enough to evict what was pinned before it. */
#include "base/parse.h"
#include "base/sys.h"
#include "import/library.h"
#include "import/locks.h"
#include "import/relay.h"
#include "import/report.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>

struct libucm {
    __typeof__(ucm_vm_munmap) *vm_munmap;
    __typeof__(ucm_set_external_event) *set_external;
    __typeof__(ucm_unset_external_event) *unset_external;
    __typeof__(ucm_set_event_handler) *set_handler;
    __typeof__(ucm_unset_event_handler) *unset_handler;
};

/* One that we feed. They are listed, not counted, since a call passes the hook of every load. */
struct handler {
    struct handler *next;
    ucm_event_callback_t callback;
    void *argument;
};

/* Filled once, under LOCK_IMPORT and before `serving` is first set. libucm then stays loaded, as
 * it does when it installs its own hooks. `serving` and `handlers` change under that lock. */
static struct libucm ucm;
static atomic_bool serving;
static struct handler *handlers;

static void on_release(uintptr_t start, uintptr_t end, uint32_t flags)
{
    if (serving)
        ucm.vm_munmap((void *)start, end - start);
}

static bool find(struct libucm *found, const void *member)
{
    void *handle = library_find(member, "libucm.so.0", "ucm_vm_munmap");
    if (!handle)
        return false;
    *found = (struct libucm){
        library_symbol(handle, "ucm_vm_munmap"),
        library_symbol(handle, "ucm_set_external_event"),
        library_symbol(handle, "ucm_unset_external_event"),
        library_symbol(handle, "ucm_set_event_handler"),
        library_symbol(handle, "ucm_unset_event_handler"),
    };
    return found->set_external && found->unset_external && found->set_handler &&
           found->unset_handler;
}

/* UCX_MEM_MMAP_HOOK_MODE=reloc keeps UCX from overwriting libc as it loads. If that was its only
 * purpose, UCX now gets its default mode back, for any hooks that it installs later: its reloc
 * hooks hear less, and hang or abort in some builds. */
static void restore_default_mode(const void *member)
{
    const char *fallback = secure_getenv("RELTAP_UCX_FALLBACK");
    if (!fallback || !parse_equal(fallback, "bistro"))
        return;
    void *handle = library_find(member, "libucm.so.0", "ucm_global_opts");
    if (!handle)
        return;
    ucm_global_config_t *settings = library_symbol(handle, "ucm_global_opts");
    if (settings->mmap_hook_mode == UCM_MMAP_HOOK_RELOC &&
        library_symbol(handle, "ucm_bistro_patch"))
        settings->mmap_hook_mode = UCM_MMAP_HOOK_BISTRO;
    dlclose(handle);
}

static void serve(const void *member)
{
    struct libucm found;
    if (!relay_start() || serving)
        return;
    if (!find(&found, member)) {
        relay_show(RELTAP_PLUGIN_DECLINED, "found no libucm that takes external events");
        return;
    }
    lock(LOCK_IMPORT);
    if (!ucm.vm_munmap)
        ucm = found;
    if (relay_is_open()) {
        serving = true;
        ucm.set_external(UCM_EVENT_VM_UNMAPPED);
    }
    unlock(LOCK_IMPORT);
}

static void note_handler(ucm_event_callback_t callback, void *argument, bool present)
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

static ucs_status_t on_set_handler(int events, int priority, ucm_event_callback_t callback,
                                   void *argument, const reltap_link *link)
{
    __typeof__(ucm.set_handler) next = (__typeof__(next))next_in_chain(link);
    restore_default_mode((void *)next);
    if (!(events & UCM_EVENT_VM_UNMAPPED))
        return next(events, priority, callback, argument);
    serve((void *)next);
    ucs_status_t status = next(events, priority, callback, argument);
    if (status == UCS_OK)
        note_handler(callback, argument, true);
    return status;
}

static void on_unset_handler(int events, ucm_event_callback_t callback, void *argument,
                             const reltap_link *link)
{
    ((__typeof__(ucm.unset_handler))next_in_chain(link))(events, callback, argument);
    if (events & UCM_EVENT_VM_UNMAPPED)
        note_handler(callback, argument, false);
}

/* UCX never asks whether an entry is still good. So while releases may be missed, each region is
 * dropped from the cache as soon as it is made; its holder keeps it until the put.
 *
 * Later versions have a seventh parameter. For earlier ones a stray word is passed and ignored. */
static ucs_status_t on_rcache_get(void *cache, void *address, size_t length, void *fourth,
                                  void *fifth, void *sixth, void *seventh, const reltap_link *link)
{
    ucs_status_t (*next)(void *, void *, size_t, void *, void *, void *, void *) =
        (__typeof__(next))next_in_chain(link);
    if (serving)
        relay_recover();
    bool trusted = relay_is_trusted();
    ucs_status_t status = next(cache, address, length, fourth, fifth, sixth, seventh);
    if (!trusted || !relay_is_trusted())
        on_release((uintptr_t)address, (uintptr_t)address + length, 0);
    return status;
}

/* UCX maps its cache's tables with the lock held that its handler takes, so nothing may report a
 * release meanwhile. reltap would, if an earlier release of the new addresses is still owed a
 * report. So could the dlopen with which UCX first looks mmap up. */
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

static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "ucm_orig_mmap", .function = (reltap_function)on_map_tables,
     .words = 6, .callers = "libucs[.-]*"},
    {sizeof *hooks, .symbol = "ucm_set_event_handler", .function = (reltap_function)on_set_handler,
     .words = 4},
    {sizeof *hooks, .symbol = "ucm_unset_event_handler",
     .function = (reltap_function)on_unset_handler, .words = 3},
    {sizeof *hooks, .symbol = "ucs_rcache_get", .function = (reltap_function)on_rcache_get,
     .words = 7},
    {0},
};

static void ignore_event(ucm_event_type_t type, ucm_event_t *event, void *argument)
{
}

/* Returns whether that leaves a handler with no source. */
static bool stop_serving_if_last(void)
{
    bool orphans = false;
    lock(LOCK_IMPORT);
    if (serving && !relay_is_open()) {
        ucm.unset_external(UCM_EVENT_VM_UNMAPPED);
        serving = false;
        orphans = handlers;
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
    if (hooked)
        ucm.unset_handler(UCM_EVENT_VM_UNMAPPED, ignore_event, NULL);
    ucm.vm_munmap(NULL, ADDRESS_LIMIT);
    return hooked ? NULL
                  : "a UCX registration cache outlives the ucx plugin, and UCX's own hooks are "
                    "off: it will hear of no release";
}

static const struct served_library ucx = {
    .name = "UCX",
    .waiting = "UCX has not asked for unmap events",
    .flags = RELTAP_SUBSCRIBE_AGAIN,
    .on_release = on_release,
    .hand_back = hand_back,
    .hooks = hooks,
};

static int open_plugin(const reltap_host *host, void **state)
{
    return relay_open(host, &ucx, state);
}

static const reltap_option options[] = {REPORT_OPTIONS, {0}};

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
    .at_exit = relay_at_exit,
};
