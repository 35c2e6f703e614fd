/* Makes reltap the source of Open MPI's release hook, which its registration cache lives by.
 *
 * Open MPI opens its "memory" framework when it first has a cache, and that starts its patcher. The
 * plugin takes the place of the framework's `open`, and calls the real one only to decline. That is
 * a pointer in Open MPI's data, so it works where calls inside libopen-pal have no relocation.
 * Either way the selected component is one of ours, which hears of each entry of the cache. */
#include "import/known.h"
#include "import/library.h"
#include "import/locks.h"
#include "import/pinning.h"
#include "import/registrations.h"
#include "import/report.h"
#include "opal.h"
#include "tree.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

struct libopal {
    struct framework *memory;
    struct memory_component **selected;
    void (*release_hook)(void *address, size_t length, bool from_allocator);
    void (*set_support)(int support);
    int (*get_support)(void);
    void *cache_callback; /* through which its own cache hears the release hook */
};

/* `opal` is filled once, and libopen-pal then stays loaded. It and the rest change under
 * LOCK_IMPORT. `real_open` is set while we have its place, and `feeding` after `before` is. */
static struct libopal opal;
static int (*_Atomic real_open)(int flags);
static atomic_bool sought, feeding;
/* Whether libopen-pal's own calls pass our hooks, and whether they have shown any listener to the
 * release hook but its own cache. */
static atomic_bool sees_listeners, has_other_listener;
static struct {
    struct memory_component *selected;
    int support;
} before;

static _Thread_local struct watch before_pinning;

static bool only_its_cache_listens(void)
{
    return sees_listeners && !has_other_listener;
}

/* Open MPI ends the job if a release starts exactly where a registration in use starts. A report
 * that is too wide or late may do so in a correct program. One byte further on it touches the same
 * pages, and the registration is retired when its user has finished.
 *
 * Its cache also drops the entries that merely adjoin a range, and can hang or crash if another
 * thread is just then using one. A range that is a byte short at each end spares them. */
static void announce(uintptr_t start, uintptr_t end, uint32_t flags)
{
    enum { MOST_WALKS = 4 }; /* busy threads may disturb them all, but hardly at the same entry */
    bool trims = only_its_cache_listens();
    start += trims || flags & (RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE);
    end -= trims;
    for (int walks = 0; walks < MOST_WALKS; walks++) {
        unsigned mark = tree_walk_begin();
        opal.release_hook((void *)start, end - start, flags & RELTAP_FLAG_IN_ALLOCATOR);
        if (!tree_walk_was_disturbed(mark))
            break;
    }
}

static bool on_release(uintptr_t start, uintptr_t end, uint32_t flags)
{
    bool feeds = feeding;
    pinning_spoil(start, end);
    if (feeds)
        announce(start, end, flags);
    return feeds;
}

/* A lookup (`partial` is false) that finds nothing (returns 0) comes just before the pinning. Its
 * range was moved down to the start of a page, but not made longer. */
static int on_iterate(void *cache, char *address, size_t length, bool partial, void *callback,
                      void *context, const reltap_link *link)
{
    int (*next)(void *, char *, size_t, bool, void *, void *) =
        (__typeof__(next))next_in_chain(link);
    if (partial || !real_open)
        return next(cache, address, length, partial, callback, context);
    uintptr_t start = (uintptr_t)address, end = start + length + (size_t)getpagesize() - 1;
    relay_before_lookup();
    if (registrations_were_cut(start, end))
        announce(start, end, RELTAP_FLAG_CONSERVATIVE);
    int found = next(cache, address, length, partial, callback, context);
    if (!found) {
        relay_unwatch(&before_pinning);
        pinning_begin(start, end);
        if (!relay_watch(&before_pinning, pages_of(start, end), WATCH_ANY))
            pinning_spoil(start, end);
    }
    return found;
}

/* Open MPI never asks whether an entry is still good. So one that may be stale, or may become so
 * unheard, is dropped from the cache as soon as it is made. Its holder keeps it until it is done.
 * Shared memory is kept only if its lookup was seen, where the later ones will check it. */
static int on_insert(void *address, size_t length, uint64_t cookie)
{
    uintptr_t start = (uintptr_t)address, end = start + length;
    bool watched =
        registration_add(start, end, before_pinning.load ? WATCH_CHECKED : WATCH_PRIVATE);
    relay_unwatch(&before_pinning);
    if (pinning_end_is_spoiled() || !watched || !relay_is_trusted()) {
        announce(start, end, RELTAP_FLAG_CONSERVATIVE);
        relay_count_uncached();
        relay_recover();
    }
    return OPAL_SUCCESS;
}

/* Beside the patcher, an entry is cached as it would be without us. */
static int on_insert_beside_patcher(void *address, size_t length, uint64_t cookie)
{
    uintptr_t start = (uintptr_t)address, end = start + length;
    registration_add(start, end, WATCH_ANY);
    relay_unwatch(&before_pinning);
    if (pinning_end_is_spoiled() && relay_is_trusted())
        announce(start, end, RELTAP_FLAG_CONSERVATIVE);
    return OPAL_SUCCESS;
}

static int on_remove(void *address, size_t length, uint64_t cookie)
{
    registration_remove((uintptr_t)address, (uintptr_t)address + length);
    return OPAL_SUCCESS;
}

static void ignore_alignment(int use_memalign, size_t threshold)
{
}

static struct memory_component component = {
    RELTAP_COMPONENT_HEAD,
    .on_insert = on_insert,
    .on_remove = on_remove,
    .set_alignment = ignore_alignment,
};

/* Selects a copy of the patcher in its place. The patcher's own two functions do nothing. */
static void follow_patcher(void)
{
    static struct memory_component copy;
    lock(LOCK_IMPORT);
    if (!strcmp((*opal.selected)->name, "patcher") && *opal.selected != &copy) {
        copy = **opal.selected;
        copy.on_insert = on_insert_beside_patcher;
        copy.on_remove = on_remove;
        *opal.selected = &copy;
        accounts.of[CACHE_OPEN_MPI].sees_registrations = true;
    }
    unlock(LOCK_IMPORT);
}

/* Others, such as UCX and libfabric, may listen to the release hook for caches of their own. */
static void pass_on_what_is_needed(void)
{
    relay_pass_everything(feeding && !only_its_cache_listens());
}

/* Where the cache's call is seen, all are: it is one that libopen-pal makes to itself. */
static int on_listen(void *callback, void *data, const reltap_link *link)
{
    if (real_open && callback == opal.cache_callback)
        sees_listeners = true;
    else
        has_other_listener = true;
    pass_on_what_is_needed();
    return ((int (*)(void *, void *))next_in_chain(link))(callback, data);
}

/* Open MPI's lists name the components to use or, after a '^', those to leave out. */
static bool user_allows_us(void)
{
    const char *list = opal.memory->selection;
    if (!list || !*list || (*list == '^') != (strstr(list, "reltap") != NULL))
        return true;
    relay_show(RELTAP_PLUGIN_DECLINED, "its parameter 'memory' is set to %s", list);
    return false;
}

static bool start_feeding(void)
{
    bool keeps_hooks = relay_keeps_hooks(), allowed = feeding || (!keeps_hooks && user_allows_us());
    if (keeps_hooks)
        relay_leave_alone(HOOKS_ARE_KEPT);
    if (!feeding && (!relay_start() || !allowed))
        return false;
    lock(LOCK_IMPORT);
    if (!feeding && real_open) {
        before.selected = *opal.selected;
        before.support = opal.get_support();
        has_other_listener = has_other_listener || before.support; /* it may have come before us */
        feeding = true;
        opal.set_support(OPAL_FULL_SUPPORT);
    }
    bool fed = feeding;
    if (fed)
        *opal.selected = &component;
    unlock(LOCK_IMPORT);
    if (fed) {
        pass_on_what_is_needed();
        relay_show(RELTAP_PLUGIN_ACTIVE, "in use as the source of Open MPI's release hook");
    }
    return fed;
}

/* The patcher never takes its patches out again. */
static bool patcher_has_run(void)
{
    return !feeding && opal.get_support() != 0;
}

static int open_memory_framework(int flags)
{
    int (*open)(int) = real_open;
    if (!open) /* the plugin has just closed, and given the place back */
        return opal.memory->open(flags);
    if (!patcher_has_run() && start_feeding())
        return OPAL_SUCCESS;
    int result = open(flags);
    if (result == OPAL_SUCCESS)
        follow_patcher();
    return result;
}

static bool is_of_architecture_2_1(const struct memory_component *candidate)
{
    return candidate->architecture.major == 2 && candidate->architecture.minor == 1;
}

/* Open MPI itself checks only the version of the architecture. The framework's is that of the
 * component that is built in, the patcher. No more than a pointer's length is read of an entry
 * until its first two numbers are right. */
static bool is_known(const struct libopal *found)
{
    if (!found->selected || !found->release_hook || !found->set_support || !found->get_support ||
        strcmp(found->memory->name, "memory") != 0 || !found->memory->open)
        return false;
    const struct memory_component *first = found->memory->built_in[0];
    if (!first)
        return false;
    if (!is_of_architecture_2_1(first))
        first = *(const struct memory_component *const *)first;
    Dl_info holder;
    return first && dladdr(first, &holder) && is_of_architecture_2_1(first) &&
           first->framework_version.major == 2 && first->framework_version.minor == 0 &&
           standing_of(CACHE_OPEN_MPI, NULL, (unsigned)first->project_version.major,
                       (unsigned)first->project_version.minor) == REPLACEABLE;
}

/* `member` is as for library_find. Returns whether the framework's `open` is now ours. */
static bool take_over(const void *member)
{
    void *handle = library_find(member, NULL, "opal_memory_base_framework");
    if (!handle)
        return false;
    sought = true;
    struct libopal found = {
        library_symbol(handle, "opal_memory_base_framework"),
        library_symbol(handle, "opal_memory"),
        library_symbol(handle, "opal_mem_hooks_release_hook"),
        library_symbol(handle, "opal_mem_hooks_set_support"),
        library_symbol(handle, "opal_mem_hooks_support_level"),
        library_symbol(handle, "mca_rcache_base_mem_cb"),
    };
    if (!is_known(&found)) {
        dlclose(handle);
        relay_leave_alone("this is not a version whose patcher reltap replaces");
        return false;
    }
    lock(LOCK_IMPORT);
    if (!opal.memory)
        opal = found;
    if (!real_open && relay_is_open()) {
        real_open = opal.memory->open;
        opal.memory->open = open_memory_framework;
    }
    unlock(LOCK_IMPORT);
    return real_open;
}

/* Open MPI opens many frameworks before that for memory, and some from outside libopen-pal. It
 * opens more afterwards, whose libraries may bring hooks of their own and put coverage in doubt. */
static int on_framework_open(struct framework *framework, int flags, const reltap_link *link)
{
    if (!sought)
        take_over(framework);
    else if (feeding)
        relay_recover();
    return ((int (*)(struct framework *, int))next_in_chain(link))(framework, flags);
}

static const reltap_hook_options hooks[] = {
    {sizeof *hooks, .symbol = "mca_base_framework_open",
     .function = (reltap_function)on_framework_open, .words = 2},
    {sizeof *hooks, .symbol = "mca_rcache_base_vma_iterate",
     .function = (reltap_function)on_iterate, .words = 6},
    {sizeof *hooks, .symbol = "opal_mem_hooks_register_release",
     .function = (reltap_function)on_listen, .words = 2},
    {sizeof *hooks, .symbol = "opal_interval_tree_insert",
     .function = (reltap_function)on_tree_change, .words = 4},
    {sizeof *hooks, .symbol = "opal_interval_tree_delete",
     .function = (reltap_function)on_tree_change, .words = 4},
    {0},
};

/* Its soname changes with each series. */
static int find_libopal(struct dl_phdr_info *object, size_t size, void *member)
{
    bool found = strstr(basename(object->dlpi_name), "open-pal");
    if (found)
        *(const void **)member = object->dlpi_phdr;
    return found;
}

static void serve_if_loaded(bool now)
{
    const void *member = NULL;
    if (!dl_iterate_phdr(find_libopal, &member) || !take_over(member))
        return;
    if (now)
        start_feeding();
    else if (patcher_has_run())
        relay_show(RELTAP_PLUGIN_DECLINED, "lost the import: Open MPI has another source already");
}

/* Gives the framework its `open` back if this was the last load. Returns whether we were feeding.
 */
static bool let_go_if_last(void)
{
    bool fed = false;
    lock(LOCK_IMPORT);
    if (real_open && !relay_is_open()) {
        opal.memory->open = real_open;
        real_open = NULL;
        sought = false;
        sees_listeners = false;
        fed = atomic_exchange(&feeding, false);
    }
    unlock(LOCK_IMPORT);
    return fed;
}

/* Starts the patcher for the caches that outlive us. If there is none our component stays selected,
 * and keeps Open MPI's own cache empty. */
static const char *hand_back(void)
{
    if (!let_go_if_last())
        return NULL;
    bool sourced = true;
    opal.set_support(before.support);
    if (before.support || !opal.memory->users)
        *opal.selected = before.selected;
    else
        sourced = opal.memory->open(0) == OPAL_SUCCESS && opal.get_support();
    announce(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
    return sourced ? NULL
                   : "Open MPI outlives the openmpi plugin, and its own patcher is off: it will "
                     "hear of no release, so its own cache is kept empty";
}

static const struct served_library open_mpi = {
    .cache = CACHE_OPEN_MPI,
    .waiting = "Open MPI has not asked for its release hook",
    .on_release = on_release,
    .hand_back = hand_back,
    .hooks = hooks,
};

static int open_plugin(const reltap_host *host, void **state)
{
    int result = relay_open(host, &open_mpi, state);
    if (result < 0)
        return result;
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    serve_if_loaded(plugin->option(host->session, "now", 0)->number);
    return 0;
}

static const reltap_option options[] = {
    {sizeof *options, RELTAP_OPTION_BOOL, "now", "off",
     "feed a loaded Open MPI at once, even beside a patcher that is running", NULL},
    COMMON_OPTIONS,
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "openmpi",
    .version = RELTAP_VERSION,
    .summary = "keeps Open MPI's registration cache correct",
    .options = options,
    .open = open_plugin,
    .close = relay_close,
    .last_call = relay_last_call,
};
