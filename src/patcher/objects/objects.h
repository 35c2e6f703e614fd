/* The loaded objects, in every namespace. All but objects_describe need patcher_locked. */
#ifndef PATCHER_OBJECTS_H
#define PATCHER_OBJECTS_H

#include "patcher/objects/image.h"

#include <reltap/events.h>

struct object {
    struct object *next, *previous; /* in the order in which they were found */
    struct link_map *map;
    struct extent extent;
    struct segments segments;
    struct image image;

    /* Read with no lock, so a record is reused and never freed. `version` is a sequence count
     * that is even exactly while the record describes a loaded object. */
    uint64_t version;
    reltap_object shown;
    struct object *next_record;

    bool is_libc;
    bool listed;  /* the loader still has it */
    bool started; /* its constructors have begun, or may have */

    /* For slots.c. */
    struct patch *patches;
    size_t patch_count, patch_capacity;
    bool unbound; /* a hooked lazy slot has no definition in scope yet */
    int refused;  /* the errno with which a slot could not be patched */
};

struct object *objects_first(void);
struct object *objects_last(void);
struct object *objects_at(const void *address);
struct object *objects_libc(void); /* the program's own */
bool object_is_self(const struct object *object);
bool object_is_loader(const struct object *object);

/* The program's link map, and the first of the namespace that `map` is in. */
struct link_map *objects_program(void);
struct link_map *objects_namespace_head(struct link_map *map);

/* Clears `listed` on the objects that the loader no longer has. */
void objects_mark_unloaded(void);

/* Appends the objects that are new and relocated. With `relro` set, that is only the one whose
 * RELRO starts on that page. Unless `thorough`, it counts on every unloaded object having been
 * removed, and looks only past the last that it found. Returns -ENOMEM if it left one out. */
int objects_add_new(uintptr_t relro, bool thorough);

void objects_remove(struct object *object);

/* Safe inside a release. */
bool objects_describe(const void *address, reltap_object *description);

#endif
