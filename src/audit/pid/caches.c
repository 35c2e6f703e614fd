/* Who tells each registration cache in a process that memory was released. */
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/cache_probes.h"
#include "audit/pid/entry.h"
#include "audit/pid/interposers.h"

struct feed {
    bool in_use;         /* the library has a cache now */
    const char *source;  /* who hears the releases, or NULL */
    const char *through; /* who passes them on, or NULL */
    bool told;           /* reltap tells the source of the releases that it misses */
    bool taken;          /* someone else holds the place that reltap's plugin would take */
};

static bool has_state(const json_t *plugin, const char *state)
{
    return !strcmp(text_of(plugin, "state"), state);
}

/* The library's name, if it has hooked munmap and no other interposer keeps the calls from it. */
static const char *own_hooks(struct scan *scan, const struct object *object)
{
    const struct interposer *interposer = interposer_of(object);
    for (size_t i = 0; i < json_array_size(scan->entries); i++) {
        const json_t *entry = json_array_get(scan->entries, i);
        EACH_IN (deaf, entry, "deaf")
            if (!strcmp(text_of(entry, "symbol"), "munmap") &&
                !strcmp(json_string_value(deaf), interposer->name))
                return NULL;
    }
    return interposer->believes_hooked(scan, object, "munmap") ? interposer->name : NULL;
}

/* The name of an object, other than the known libraries, that imports a function; or NULL. */
static const char *stranger_calling(const struct scan *scan, const char *function)
{
    EACH (object, scan->loaded.objects)
        EACH (slot, object->image.slots)
            if (!strcmp(symbol_name(&object->image, slot->symbol), function) &&
                !interposer_of(object) && !is_part_of_open_mpi(object))
                return interposer_name(object);
    return NULL;
}

static struct feed open_mpi_feed(struct scan *scan, const struct object *object,
                                 const json_t *plugin)
{
    struct feed feed = {.in_use = open_mpi_has_cache(scan, object),
                        .taken = open_mpi_chose(scan, object, "patcher")};
    if (feed.taken) {
        feed.source = own_hooks(scan, object);
        feed.told = is_told(scan, object);
    } else if (has_state(plugin, "active")) {
        feed.source = "reltap";
    } else if (!plugin && has_release_hook_support(scan, object)) {
        const char *caller = stranger_calling(scan, "opal_mem_hooks_release_hook");
        feed.source = caller ? caller : "another library";
    }
    return feed;
}

static void pass_through_open_mpi(struct scan *scan, struct feed *feed)
{
    EACH (object, scan->loaded.objects)
        if (object_symbol(object, "opal_memory") && interposer_of(object)) {
            struct feed passed = open_mpi_feed(scan, object, plugin_named(scan, "openmpi"));
            feed->source = passed.source;
            feed->told = passed.told;
        }
    if (feed->source && strcmp(feed->source, "Open MPI") != 0)
        feed->through = "Open MPI";
}

static struct feed ucx_feed(struct scan *scan, const struct object *object, const json_t *plugin)
{
    struct feed feed = {.in_use = ucx_has_cache(scan, object)};
    if (has_state(plugin, "active"))
        feed.source = "reltap";
    else if (open_mpi_feeds_ucx(scan))
        pass_through_open_mpi(scan, &feed);
    else if (feed.in_use && !(feed.source = own_hooks(scan, object)))
        feed.source = stranger_calling(scan, "ucm_vm_munmap");
    feed.told |= feed.in_use && feed.source && !strcmp(feed.source, "UCX") && is_told(scan, object);
    feed.taken = feed.in_use && feed.source && strcmp(feed.source, "reltap") != 0;
    return feed;
}

static const char *own_monitor(struct scan *scan, const struct object *object, const char *name)
{
    bool hooks = name ? !strcmp(name, "memhooks")
                      : interposer_of(object)->believes_hooked(scan, object, "munmap");
    if (hooks)
        return own_hooks(scan, object);
    if (!name || !strcmp(name, "uffd"))
        return "userfaultfd";
    return strcmp(name, "import") ? name : NULL;
}

static struct feed libfabric_feed(struct scan *scan, const struct object *object,
                                  const json_t *plugin)
{
    struct fabric_monitors monitors = libfabric_monitors(scan, object);
    const struct object *importer = monitors.importer;
    bool ours = importer && object_symbol(importer, "reltap_plugin_entry");
    struct feed feed = {.in_use = monitors.import_has_cache || monitors.own_has_cache,
                        .taken = (importer && !ours) || monitors.own_has_cache};
    feed.told = monitors.own_has_cache && is_told(scan, object);
    if (monitors.own_has_cache)
        feed.source = own_monitor(scan, object, monitors.own_name);
    else if (ours)
        feed.source = plugin && !has_state(plugin, "declined") ? "reltap" : NULL;
    else if (importer && is_part_of_open_mpi(importer))
        pass_through_open_mpi(scan, &feed);
    else if (importer)
        feed.source = interposer_name(importer);
    return feed;
}

static const struct cache_library {
    const char *soname; /* a glob */
    const char *symbol; /* that it exports */
    const char *plugin; /* of reltap's, that serves it */
    struct feed (*find_feed)(struct scan *scan, const struct object *object, const json_t *plugin);
} libraries[] = {
    {"libopen-pal*", "opal_memory", "openmpi", open_mpi_feed},
    {"libucm.so*", "ucm_vm_munmap", "ucx", ucx_feed},
    {"libfabric.so*", "fi_getinfo", "libfabric", libfabric_feed},
    {"lib*-fi.so*", "fi_prov_ini", NULL, libfabric_feed}, /* a provider, with a copy of the cache */
};

/* A plugin that declined for a reason of its own, such as short coverage, gave its place away. */
static bool lost_import(const json_t *plugin, const struct feed *feed)
{
    static const char lost[] = "lost the import";
    if (has_state(plugin, "declined"))
        return !strncmp(text_of(plugin, "detail"), lost, strlen(lost));
    return plugin && feed->taken;
}

static void note_cache(struct scan *scan, const struct object *object, const struct feed *feed,
                       const json_t *plugin)
{
    bool unfed = feed->in_use && !feed->source;
    bool lost = !feed->told && lost_import(plugin, feed);
    const char *finding = unfed ? FINDING_UNFED : lost ? FINDING_LOST : NULL;
    json_t *entry = entry_add(scan, "cache", object, 0, NULL);
    entry_judge(entry, unfed ? "no-source" : feed->in_use ? "fed" : "idle", finding);
    json_object_set_new(entry, "cache", text_json(interposer_name(object)));
    json_object_set_new(entry, "source", text_json(feed->source));
    json_object_set_new(entry, "through", text_json(feed->through));
    json_object_set_new(entry, "told", json_boolean(feed->told));
    json_object_set_new(entry, "cure", text_json(finding ? "patch-audit run --mpi" : NULL));
}

static const struct cache_library *library_of(const struct object *object)
{
    for (size_t i = 0; i < COUNT(libraries); i++)
        if (dynamic_is_named(&object->image, libraries[i].soname) &&
            object_symbol(object, libraries[i].symbol))
            return &libraries[i];
    return NULL;
}

/* A provider is shown only while it has a cache, and any other library only if it is told. */
void check_caches(struct scan *scan)
{
    EACH (object, scan->loaded.objects) {
        const struct cache_library *library = library_of(object);
        const char *plugin_name = library ? library->plugin : NULL;
        const json_t *plugin = plugin_name ? plugin_named(scan, plugin_name) : NULL;
        struct feed feed = library ? library->find_feed(scan, object, plugin) : (struct feed){0};
        if (!library || (!plugin_name && !feed.in_use)) {
            feed.in_use = feed.told = is_told(scan, object);
            feed.source = interposer_name(object);
        }
        if (plugin_name || feed.in_use)
            note_cache(scan, object, &feed, plugin);
    }
}
