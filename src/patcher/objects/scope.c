#include "patcher/objects/scope.h"

#include "patcher/objects/loader.h"

#include <dlfcn.h>
#include <stddef.h>

struct search_list {
    struct link_map **maps;
    unsigned count;
};

/* The private part of glibc's link map that holds an object's scope, which is all that records
 * RTLD_DEEPBIND and RTLD_GLOBAL. Its shape has not changed since glibc 2.3, but its offset has. */
struct scopes {
    struct search_list *room[4];
    size_t capacity;
    struct search_list **lists; /* searched in order, up to a NULL */
    struct search_list *own;    /* the object and its dependencies */
};

/* In the program's map the fields point at each other in a way that nothing else there does. */
static size_t find_offset(void)
{
    const struct link_map *program = objects_program();
    for (size_t offset = sizeof *program; offset < LINK_MAP_BYTES; offset += sizeof(void *)) {
        const struct scopes *s = (const void *)((const char *)program + offset);
        if (s->capacity == 4 && s->lists == s->room && s->own && s->own == s->room[0] &&
            s->own->count && s->own->maps[0] == program)
            return offset;
    }
    return 0;
}

static const struct scopes *scopes_of(const struct link_map *map)
{
    static size_t offset;
    if (!offset)
        offset = find_offset();
    return offset ? (const void *)((const char *)map + offset) : NULL;
}

/* Whether the search ends at this map. */
static bool defines(struct link_map *map, const struct query *query, void **function)
{
    const struct object *object = objects_at(map->l_ld);
    if (!object) {
        struct segments segments;
        struct image image;
        if (!loader_segments(map, &segments))
            return false;
        image_read(&image, &segments);
        return image_find(&image, query);
    }
    const Elf64_Sym *symbol = image_find(&object->image, query);
    *function = image_function(&object->image, symbol);
    return symbol;
}

/* With a link map that we cannot read, load order is the nearest thing to a scope. */
static void *find_in_load_order(struct link_map *map, const struct query *query)
{
    void *function = NULL;
    while (map && !defines(map, query, &function))
        map = map->l_next;
    return function;
}

void *scope_find(const struct object *object, const struct query *query)
{
    const struct scopes *scopes = scopes_of(object->map);
    if (!scopes)
        return find_in_load_order(objects_namespace_head(object->map), query);
    void *function = NULL;
    for (struct search_list **list = scopes->lists; list && *list; list++)
        for (unsigned i = 0; i < (*list)->count; i++)
            if (defines((*list)->maps[i], query, &function))
                return function;
    return NULL;
}

static bool is_loaded_with(const struct object *object, const struct object *definer)
{
    const struct scopes *scopes = scopes_of(object->map);
    if (!scopes)
        return false;
    const struct search_list *global = scopes_of(objects_namespace_head(object->map))->own;
    for (struct search_list **list = scopes->lists; list && *list; list++)
        for (unsigned i = 0; *list != global && i < (*list)->count; i++)
            if ((*list)->maps[i] == definer->map)
                return true;
    return false;
}

static void *only_definition(const struct object *object, const struct query *query)
{
    void *function = NULL;
    int count = 0;
    for (struct link_map *map = objects_namespace_head(object->map); map; map = map->l_next)
        count += defines(map, query, count ? &(void *){NULL} : &function);
    return count == 1 ? function : NULL;
}

void *scope_bind(const struct object *object, const struct query *query, bool *provisional)
{
    void *function = scope_find(object, query);
    *provisional = !function;
    if (!function)
        return only_definition(object, query);
    const struct object *definer = objects_at(function);
    if (definer && !definer->is_libc && !object->abi.link_namespace &&
        !is_loaded_with(object, definer)) {
        /* The loader never unloads what a library that stays has looked up in the global scope. */
        if (!(query->version ? dlvsym(RTLD_DEFAULT, query->name, query->version)
                             : dlsym(RTLD_DEFAULT, query->name)))
            dlerror();
    }
    return function;
}

/* RTLD_NEXT searches the group that the object was loaded with: that of its dlopen, or else the
 * global one. */
static const struct search_list *load_group(const struct object *object)
{
    const struct search_list *global = scopes_of(objects_namespace_head(object->map))->own;
    for (struct search_list **list = scopes_of(object->map)->lists; list && *list; list++)
        if (*list != global && (*list)->count > 1)
            return *list;
    return object->map->l_prev && scopes_of(object->map)->own->count == 1 ? NULL : global;
}

void *scope_find_next(const struct object *object, const struct query *query)
{
    const struct search_list *group = scopes_of(object->map) ? load_group(object) : NULL;
    void *function = NULL;
    bool past = false;
    for (unsigned i = 0; group && i < group->count; i++) {
        if (past && defines(group->maps[i], query, &function))
            break;
        past |= group->maps[i] == object->map;
    }
    return function;
}
