#include "audit/pid/loaded.h"

#include <jansson.h>
#include <stdlib.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/output/files.h"

enum { MOST_OBJECTS = 1 << 16, MOST_NAMESPACES = 256 };

/* The starts of the loader's r_debug and link_map. */
struct remote_debug {
    int32_t version;
    uint64_t first, breakpoint;
    int32_t state; /* 0 when the list is consistent */
    uint64_t loader_base;
};
struct remote_link {
    uint64_t bias, name, dynamic, next, previous;
    uint64_t real; /* glibc only: in a stand-in for ld.so, the first namespace's entry for it */
};

static bool is_dynamic_section(const struct object *object, uint64_t address)
{
    const Elf64_Phdr *dynamic = image_segment(&object->image, PT_DYNAMIC);
    return dynamic && object->bias + dynamic->p_vaddr == address;
}

static void add_object(struct loaded *loaded, struct process *process,
                       const struct remote_link *link, size_t space)
{
    struct object *object = APPEND(loaded->objects);
    object->space = space;
    object->loaded_as = process_string(process, link->name);
    object_open(object, process, link->dynamic);
    object->bias = link->bias;
    if (!is_dynamic_section(object, link->dynamic)) {
        image_close(&object->image);
        object->path = object->loaded_as;
        loaded->unsettled = true;
    }
    object->repeated = space && loaded_object_at(loaded, link->dynamic) != object;
}

static void add_name(json_t *names, const char *name, size_t index)
{
    if (name && !json_object_get(names, name))
        json_object_set_new_nocheck(names, name, json_integer((json_int_t)index));
}

static void link_needs(struct object *objects, size_t count)
{
    json_t *names = json_object();
    for (size_t i = 0; i < count; i++) {
        add_name(names, dynamic_string(&objects[i].image, DT_SONAME), i);
        add_name(names, objects[i].loaded_as, i);
        add_name(names, file_name(objects[i].loaded_as), i);
    }
    for (struct object *object = objects; object < objects + count; object++) {
        EACH (need, object->image.needed) {
            const json_t *index = json_object_get(names, need->name);
            index = index ? index : json_object_get(names, file_name(need->name));
            if (!index)
                continue;
            struct object *needed = &objects[json_integer_value(index)];
            *APPEND(object->needs) = needed;
            if (need->tag != DT_NEEDED && needed < object)
                needed->filtee = true;
        }
    }
    json_decref(names);
}

/* The loader appends a root and then what it needs, breadth first, so each load is one run of the
 * list. In the first run, what no earlier object needs was preloaded. */
static void group_by_root(struct object *objects, size_t count)
{
    bool *needed = allocate(count, sizeof *needed);
    struct object *root = objects, *last = objects;
    for (struct object *object = objects; object < objects + count; object++) {
        if (object > last) {
            for (last = object; last->filtee;)
                last++;
            root = last;
        }
        object->root = root;
        object->initial = root == objects->root;
        object->preloaded = !object->space && object->initial && object != root &&
                            !needed[object - objects] && !object->filtee && !object_is_vdso(object);
        EACH (need, object->needs) {
            needed[*need - objects] = true;
            last = *need > last ? *need : last;
        }
    }
    free(needed);
}

static void walk_namespace(struct loaded *loaded, struct process *process, uint64_t at,
                           size_t space)
{
    struct remote_link link;
    /* Checking the way back also ends a cycle. */
    for (uint64_t previous = 0; at; previous = at, at = link.next) {
        if (loaded->objects.count == MOST_OBJECTS ||
            !process_read(process, at, &link, sizeof link) || link.previous != previous) {
            loaded->unsettled = true;
            return;
        }
        /* Some releases leave the stand-in's own fields empty. */
        struct remote_link real = link;
        if (space && link.real && link.real != at)
            process_read(process, link.real, &real, sizeof real);
        add_object(loaded, process, &real, space);
    }
}

/* Whether `at` is the head of a list of objects that has not been walked. */
static bool starts_new_namespace(const struct loaded *loaded, struct process *process, uint64_t at)
{
    const struct mapping *mapping = process_mapping_at(process, at);
    struct remote_link link;
    if (!mapping || mapping->permissions[1] != 'w' ||
        !process_read(process, at, &link, sizeof link) || link.previous ||
        !(mapping = process_mapping_at(process, link.dynamic)) || !mapping->inode ||
        loaded_object_at(loaded, link.dynamic))
        return false;
    struct object object = {0};
    bool genuine = object_open(&object, process, link.dynamic) && object.bias == link.bias &&
                   is_dynamic_section(&object, link.dynamic);
    object_close(&object);
    return genuine;
}

/* Before glibc 2.35 r_debug lists only the first namespace. The heads of the other lists lie, in
 * order, in the loader's _rtld_global, whose layout differs in each release. */
static void walk_unlisted_namespaces(struct loaded *loaded, struct process *process, uint64_t debug)
{
    const struct object *loader = loaded_object_at(loaded, debug);
    uint64_t words[1024];
    const Elf64_Sym *state = loader ? symbol_named(&loader->image, "_rtld_global") : NULL;
    if (!state)
        return;
    size_t size = process_read_some(process, loader->bias + state->st_value, words,
                                    state->st_size < sizeof words ? state->st_size : sizeof words);
    for (size_t i = 0, space = 1; i < size / sizeof *words; i++)
        if (starts_new_namespace(loaded, process, words[i]))
            walk_namespace(loaded, process, words[i], space++);
}

void loaded_walk(struct loaded *loaded, struct process *process, uint64_t debug)
{
    struct remote_debug state;
    for (size_t space = 0; debug && space < MOST_NAMESPACES; space++) {
        if (!process_read(process, debug, &state, sizeof state))
            break;
        walk_namespace(loaded, process, state.first, space);
        loaded->unsettled |= state.state != 0;
        if (state.version < 2 && !space)
            walk_unlisted_namespaces(loaded, process, debug);
        debug = state.version >= 2 ? process_word(process, debug + sizeof state) : 0;
    }
    for (size_t first = 0, end = 0; first < loaded->objects.count; first = end) {
        struct object *objects = loaded->objects.items;
        while (end < loaded->objects.count && objects[end].space == objects[first].space)
            end++;
        link_needs(objects + first, end - first);
        group_by_root(objects + first, end - first);
    }
}

static uint64_t find_debug(const struct object *program, struct process *process)
{
    const Elf64_Dyn *entry = dynamic_entry(&program->image, DT_DEBUG);
    if (entry) {
        uint64_t table = image_segment(&program->image, PT_DYNAMIC)->p_vaddr + program->bias;
        uint64_t index = (uint64_t)(entry - program->image.dynamic.items);
        return process_word(process, table + index * sizeof *entry + offsetof(Elf64_Dyn, d_un));
    }
    /* With no base, the loader was run as the program. */
    if (!process->loader_base)
        return object_symbol(program, "_r_debug");
    struct object loader = {0};
    object_open(&loader, process, process->loader_base);
    uint64_t debug = object_symbol(&loader, "_r_debug");
    object_close(&loader);
    return debug;
}

const char *loaded_read(struct loaded *loaded, struct process *process)
{
    *loaded = (struct loaded){0};
    struct object program = {0};
    if (!object_open(&program, process, process->program_headers)) {
        object_close(&program);
        loaded->unsettled = true;
        return "not a 64-bit x86-64 or aarch64 program, or its headers cannot be read";
    }
    if (image_is_static(&program.image)) {
        struct object *only = APPEND(loaded->objects);
        *only = program;
        group_by_root(only, 1);
        return NULL;
    }
    loaded_walk(loaded, process, find_debug(&program, process));
    object_close(&program);
    loaded->unsettled |= !loaded->objects.count;
    return loaded->objects.count ? NULL : "its loader has not listed any objects yet";
}

void loaded_free(struct loaded *loaded)
{
    EACH (object, loaded->objects)
        object_close(object);
    free(loaded->objects.items);
}

const struct object *loaded_object_at(const struct loaded *loaded, uint64_t address)
{
    EACH (object, loaded->objects)
        if (image_segment_at(&object->image, address - object->bias))
            return object;
    return NULL;
}

object_list loaded_scope(const struct loaded *loaded, const struct object *root)
{
    object_list scope = {0};
    bool *listed = allocate(loaded->objects.count, sizeof *listed);
    *APPEND(scope) = root;
    listed[root - loaded->objects.items] = true;
    for (size_t i = 0; i < scope.count; i++) {
        const struct object *user = scope.items[i];
        EACH (need, user->needs) {
            if (!listed[*need - loaded->objects.items])
                *APPEND(scope) = *need;
            listed[*need - loaded->objects.items] = true;
        }
    }
    free(listed);
    return scope;
}
