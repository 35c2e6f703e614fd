#include "patcher/objects/objects.h"

#include "base/debug.h"
#include "base/intern.h"
#include "base/maps.h"
#include "base/ranges.h"
#include "base/thread.h"
#include "patcher/arch/plt.h"
#include "patcher/objects/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

__attribute__((weak)) bool objects_self_is_host;

static struct object *first, *last, *unused, *records;
static struct ranges by_address;
static struct range_pool pool;
static bool audited;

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
    return loader_namespace(0);
}

struct link_map *objects_namespace_head(struct link_map *map)
{
    while (map->l_prev)
        map = map->l_prev;
    return map;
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
    return span_holds(&object->extent, &first);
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

bool objects_are_audited(void)
{
    return audited;
}

static bool is_auditor(const struct object *object)
{
    return !object->map->l_prev && object->abi.link_namespace &&
           (image_find(&object->image, &(struct query){.name = "la_symbind64"}) ||
            image_find(&object->image, &(struct query){.name = arch_audit_enter}));
}

static bool take_program_path(const struct mapping *mapping, void *path)
{
    if (mapping->end <= (uintptr_t)objects_program()->l_ld)
        return true;
    snprintf(path, PATH_MAX, "%s", mapping->path);
    return false;
}

static const char *path_of(const struct link_map *map)
{
    if (map->l_name[0])
        return intern(map->l_name);
    char path[PATH_MAX] = "";
    /* With no AT_BASE it was started as `ld.so program`, and the kernel's program is the loader. */
    if (!getauxval(AT_BASE))
        maps_each(take_program_path, path);
    else if (readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        path[0] = '\0';
    return intern(path[0] ? path : program_invocation_name);
}

/* The next run of pages that segments fill, from header *index on. The kernel may put the vDSO or
 * anyone's mapping in a hole between two, as it does in the loader's on aarch64. */
static bool next_run(const struct segments *segments, size_t *index, struct span *run)
{
    *run = (struct span){0};
    for (; *index < segments->count; ++*index) {
        struct span part = segment_extent(segments, &segments->headers[*index]);
        if (segments->headers[*index].p_type != PT_LOAD || part.start == part.end)
            continue;
        if (run->end && page_down(part.start) > run->end)
            break;
        run->start = run->end ? run->start : page_down(part.start);
        run->end = page_up(part.end);
    }
    return run->end;
}

static struct span extent_of(const struct segments *segments)
{
    struct span whole = {0}, run;
    for (size_t i = 0; next_run(segments, &i, &run);)
        whole = (struct span){whole.end ? whole.start : run.start, run.end};
    return whole;
}

/* Empty if it does not lie in readable segments. */
static struct span unwind_table_of(const struct segments *segments)
{
    const Elf64_Phdr *header = segments_find(segments, PT_GNU_EH_FRAME);
    struct span table = header ? segment_extent(segments, header) : (struct span){0};
    bool readable = segments_flags_at(segments, (void *)table.start) &
                    segments_flags_at(segments, (void *)(table.end - 1)) & PF_R;
    return readable ? table : (struct span){0};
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
    struct span run;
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
    struct span extent = extent_of(segments);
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
    STORE(object->abi.link_namespace, (uint32_t)space, RELEASE);
    STORE(object->abi.path, path, RELEASE);
    STORE(object->abi.address, (void *)extent.start, RELEASE);
    STORE(object->abi.length, extent.end - extent.start, RELEASE);
    STORE(object->abi.bias, segments->bias, RELEASE);
    struct span table = unwind_table_of(segments);
    STORE(object->unwind_table.start, table.start, RELEASE);
    STORE(object->unwind_table.end, table.end, RELEASE);
    object->abi.size = sizeof object->abi;
    STORE(object->version, object->version + 1, RELEASE);

    object->map = map;
    image_read(&object->image, segments);
    audited |= is_auditor(object);
    object->is_libc = !strcmp(object->image.soname, "libc.so.6");
    if (object->is_libc && objects_libc())
        thread_note_second_libc();
    object->is_go = segments_have_note(segments, "Go") ||
                    image_find(&object->image, &(struct query){.name = "_cgo_topofstack"});
    object->listed = true;
    object->unbound = false;
    object->refused = 0;
    memset(&object->sites, 0, sizeof object->sites);
    object->patches = NULL;
    object->imports = NULL;
    object->patch_count = object->patch_places = object->patch_capacity = object->scans = 0;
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

void objects_abandon(void)
{
    first = last = unused = NULL;
    for (struct object *object = records; object; object = object->next_record) {
        STORE(object->version, object->version | 1, RELEASE);
        object->next = unused;
        unused = object;
    }
    STORE(by_address.root, NULL, RELAXED);
    STORE(by_address.version, (by_address.version | 1) + 1, RELEASE);
    pool = (struct range_pool){.free = NULL};
    memset(known_up_to, 0, sizeof known_up_to);
    STORE(statistics.objects, 0, RELAXED);
}

void objects_mark_unloaded(void)
{
    for (struct object *object = first; object; object = object->next)
        object->listed = false;
    bool doubtful = loader_may_list_unmapped();
    for (size_t i = 0; i < MAX_NAMESPACES; i++) {
        for (struct link_map *map = loader_namespace(i); map; map = map->l_next) {
            struct object *object = objects_of(map);
            if (object && object->segments.bias == map->l_addr)
                object->listed = (!map->l_name[0] || !strcmp(map->l_name, object->abi.path)) &&
                                 (!doubtful || loader_segments(map, &(struct segments){0}));
        }
    }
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
    if (objects_at(map->l_ld) || !loader_segments(map, &segments))
        return 1;
    if (relro ? !relro_starts_at(&segments, relro) : !loader_has_relocated(map))
        return 0;
    return add(map, &segments) ? -ENOMEM : 1;
}

int objects_add_new(uintptr_t relro, bool thorough)
{
    int result = 0;
    for (size_t i = 0; i < MAX_NAMESPACES; i++) {
        struct link_map **known = &known_up_to[i];
        bool unbroken = true;
        if (thorough)
            *known = NULL;
        for (struct link_map *map = *known ? (*known)->l_next : loader_namespace(i); map;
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

static bool describe(const struct object *object, const void *address, reltap_object *description,
                     struct span *table)
{
    uint64_t version = LOAD(object->version, ACQUIRE);
    *table = (struct span){LOAD(object->unwind_table.start, ACQUIRE),
                           LOAD(object->unwind_table.end, ACQUIRE)};
    *description = (reltap_object){
        .size = sizeof *description,
        .link_namespace = LOAD(object->abi.link_namespace, ACQUIRE),
        .path = LOAD(object->abi.path, ACQUIRE),
        .address = LOAD(object->abi.address, ACQUIRE),
        .length = LOAD(object->abi.length, ACQUIRE),
        .bias = LOAD(object->abi.bias, ACQUIRE),
    };
    return LOAD(object->version, RELAXED) == (version & ~1ULL) &&
           (uintptr_t)address - (uintptr_t)description->address < description->length;
}

bool objects_describe_code(const void *address, reltap_object *description, struct span *table)
{
    struct object *object;
    if (look_up(address, &object))
        return object && describe(object, address, description, table);
    for (object = LOAD(records, ACQUIRE); object; object = object->next_record)
        if (describe(object, address, description, table))
            return true;
    return false;
}

bool objects_describe(const void *address, reltap_object *description)
{
    return objects_describe_code(address, description, &(struct span){0});
}
