#include "patcher/objects/objects.h"

#include "base/debug.h"
#include "base/intern.h"
#include "base/ranges.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { MAX_NAMESPACES = 16 };

/* The loader's r_debug, as glibc 2.35 extended it for namespaces. */
struct namespace_debug {
    struct r_debug base;
    struct namespace_debug *next; /* if r_version is 2 or more */
};

static struct object *first, *last, *unused, *records;
static struct ranges by_address;
static struct range_pool pool;

/* By namespace: a link map with no unknown one before it, or NULL. */
static struct link_map *known_up_to[MAX_NAMESPACES];

struct object *objects_first(void)
{
    return first;
}

struct object *objects_last(void)
{
    return last;
}

struct link_map *objects_program(void)
{
    return _r_debug.r_map;
}

struct link_map *objects_namespace_head(struct link_map *map)
{
    while (map->l_prev)
        map = map->l_prev;
    return map;
}

/* _r_debug may be a stale copy in the program. DT_DEBUG points to the live one. */
static const struct namespace_debug *first_namespace(void)
{
    for (const Elf64_Dyn *entry = objects_program()->l_ld; entry && entry->d_tag; entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            return (const void *)entry->d_un.d_ptr;
    return (const void *)&_r_debug;
}

static const struct namespace_debug *next_namespace(const struct namespace_debug *space)
{
    return space->base.r_version >= 2 ? space->next : NULL;
}

static void take_value(struct range *node, void *value)
{
    *(void **)value = LOAD(node->value, ACQUIRE);
}

static bool look_up(const void *address, struct object **found)
{
    *found = NULL;
    return ranges_visit(&by_address, (uintptr_t)address, (uintptr_t)address + 1, take_value, found);
}

struct object *objects_at(const void *address)
{
    struct object *found;
    look_up(address, &found);
    return found;
}

static struct object *objects_of(const struct link_map *map)
{
    struct object *object = objects_at(map->l_ld);
    return object && object->map == map ? object : NULL;
}

bool object_is_self(const struct object *object)
{
    return extent_holds(&object->extent, &first);
}

bool object_is_loader(const struct object *object)
{
    return object->segments.bias == _r_debug.r_ldbase;
}

struct object *objects_libc(void)
{
    struct object *object = first;
    while (object && !object->is_libc)
        object = object->next;
    return object;
}

static const char *path_of(const struct link_map *map)
{
    if (map->l_name[0])
        return intern(map->l_name);
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);
    if (length <= 0)
        return intern(program_invocation_name);
    path[length] = '\0';
    return intern(path);
}

/* The next run of pages that segments fill, from header *index on. The kernel may put the vDSO or
 * anyone's mapping in a hole between two, as it does in the loader's on aarch64. */
static bool next_run(const struct segments *segments, size_t *index, struct extent *run)
{
    *run = (struct extent){0};
    for (; *index < segments->count; ++*index) {
        struct extent part = segment_extent(segments, &segments->headers[*index]);
        if (segments->headers[*index].p_type != PT_LOAD || part.start == part.end)
            continue;
        if (run->end && page_down(part.start) > run->end)
            break;
        run->start = run->end ? run->start : page_down(part.start);
        run->end = page_up(part.end);
    }
    return run->end;
}

static struct extent extent_of(const struct segments *segments)
{
    struct extent whole = {0}, run;
    for (size_t i = 0; next_run(segments, &i, &run);)
        whole = (struct extent){whole.end ? whole.start : run.start, run.end};
    return whole;
}

struct search {
    const struct object *object;
    struct range *node;
};

static void take_node(struct range *node, void *argument)
{
    struct search *search = argument;
    if (node->value == search->object)
        search->node = node;
}

/* The object's headers may be gone by now. */
static void remove_runs(const struct object *object)
{
    for (;;) {
        struct search search = {object, NULL};
        ranges_visit(&by_address, object->extent.start, object->extent.end, take_node, &search);
        if (!search.node)
            return;
        ranges_remove(&by_address, &pool, search.node);
    }
}

static bool add_runs(struct object *object)
{
    struct extent run;
    for (size_t i = 0; next_run(&object->segments, &i, &run);) {
        struct range *node = ranges_add(&by_address, &pool, run.start, run.end);
        if (!node) {
            remove_runs(object);
            return false;
        }
        STORE(node->value, object, RELEASE);
    }
    return true;
}

static bool have_record(void)
{
    if (!unused && (unused = calloc(1, sizeof *unused))) {
        unused->version = 1;
        unused->next_record = records;
        STORE(records, unused, RELEASE);
    }
    return unused;
}

static int add(struct link_map *map, const struct segments *segments)
{
    struct extent extent = extent_of(segments);
    const char *path = path_of(map);
    if (!path || !have_record())
        return -ENOMEM;
    struct object *object = unused;
    object->extent = extent;
    object->segments = *segments;
    if (!add_runs(object))
        return -ENOMEM;
    unused = object->next;

    Lmid_t space = 0;
    dlinfo(map, RTLD_DI_LMID, &space);
    STORE(object->shown.link_namespace, (uint32_t)space, RELEASE);
    STORE(object->shown.path, path, RELEASE);
    STORE(object->shown.address, (void *)extent.start, RELEASE);
    STORE(object->shown.length, extent.end - extent.start, RELEASE);
    STORE(object->shown.bias, segments->bias, RELEASE);
    object->shown.size = sizeof object->shown;
    STORE(object->version, object->version + 1, RELEASE);

    object->map = map;
    image_read(&object->image, map);
    object->is_libc = !strcmp(object->image.soname, "libc.so.6");
    object->listed = true;
    object->unbound = false;
    object->refused = 0;
    object->next = NULL;
    object->previous = last;
    *(last ? &last->next : &first) = object;
    last = object;
    ADD(statistics.objects, 1, RELAXED);
    return 0;
}

void objects_remove(struct object *object)
{
    STORE(object->version, object->version + 1, RELEASE);
    remove_runs(object);
    *(object->previous ? &object->previous->next : &first) = object->next;
    *(object->next ? &object->next->previous : &last) = object->previous;
    object->next = unused;
    unused = object;
    memset(known_up_to, 0, sizeof known_up_to);
    ADD(statistics.objects, -1, RELAXED);
}

void objects_mark_unloaded(void)
{
    for (struct object *object = first; object; object = object->next)
        object->listed = false;
    for (const struct namespace_debug *n = first_namespace(); n; n = next_namespace(n)) {
        for (struct link_map *map = n->base.r_map; map; map = map->l_next) {
            struct object *object = objects_of(map);
            if (object && object->segments.bias == map->l_addr)
                object->listed = !map->l_name[0] || !strcmp(map->l_name, object->shown.path);
        }
    }
}

/* No other thread is loading, but this one may be: an IFUNC resolver or a malloc that dlopen calls
 * can lead here. */
static bool is_relocated(const struct link_map *map)
{
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object found;
    return _dl_find_object(map->l_ld, &found) == 0;
#else
    return true;
#endif
}

static bool relro_starts_at(const struct segments *segments, uintptr_t page)
{
    const Elf64_Phdr *relro = segments_find(segments, PT_GNU_RELRO);
    return relro && page_down(segment_extent(segments, relro).start) == page;
}

/* Returns 1 if the map needs no more looking at. */
static int consider(struct link_map *map, uintptr_t relro)
{
    struct segments segments;
    /* Other namespaces list a proxy for the loader. */
    if (!map->l_ld || objects_at(map->l_ld) || !segments_read(&segments, map))
        return 1;
    if (relro ? !relro_starts_at(&segments, relro) : !is_relocated(map))
        return 0;
    return add(map, &segments) ? -ENOMEM : 1;
}

int objects_add_new(uintptr_t relro, bool thorough)
{
    int result = 0;
    struct link_map **known = known_up_to;
    for (const struct namespace_debug *n = first_namespace();
         n && known < known_up_to + MAX_NAMESPACES; n = next_namespace(n), known++) {
        bool unbroken = true;
        if (thorough)
            *known = NULL;
        for (struct link_map *map = *known ? (*known)->l_next : n->base.r_map; map;
             map = map->l_next) {
            int done = consider(map, relro);
            result = done < 0 ? done : result;
            unbroken &= done > 0;
            if (unbroken && objects_of(map))
                *known = map;
        }
    }
    return result;
}

static bool describe(const struct object *object, const void *address, reltap_object *description)
{
    uint64_t version = LOAD(object->version, ACQUIRE);
    *description = (reltap_object){
        .size = sizeof *description,
        .link_namespace = LOAD(object->shown.link_namespace, ACQUIRE),
        .path = LOAD(object->shown.path, ACQUIRE),
        .address = LOAD(object->shown.address, ACQUIRE),
        .length = LOAD(object->shown.length, ACQUIRE),
        .bias = LOAD(object->shown.bias, ACQUIRE),
    };
    return LOAD(object->version, RELAXED) == (version & ~1ULL) &&
           (uintptr_t)address - (uintptr_t)description->address < description->length;
}

bool objects_describe(const void *address, reltap_object *description)
{
    struct object *object;
    if (look_up(address, &object))
        return object && describe(object, address, description);
    for (object = LOAD(records, ACQUIRE); object; object = object->next_record)
        if (describe(object, address, description))
            return true;
    return false;
}
