/* The loaded objects, in every namespace. All but the last two calls need patcher_locked. */
#ifndef PATCHER_OBJECTS_H
#define PATCHER_OBJECTS_H

#include "patcher/objects/image.h"

#include <reltap/events.h>

/* A system call that could not be redirected. */
struct missed_call {
    const char *why; /* NULL if there is none */
    int error;       /* a negative errno, or 0 if `why` says it all */
    long number;
    const void *address;
};

struct object {
    struct object *next, *previous; /* in the order in which they were found */
    struct link_map *map;
    struct span extent;
    struct segments segments;
    struct image image;

    /* Read with no lock, so a record is reused and never freed. `version` is a sequence count
     * that is even exactly while the record describes a loaded object. */
    uint64_t version;
    reltap_object abi;
    struct span unwind_table;
    struct object *next_record;

    bool is_libc, is_go;
    bool listed;  /* the loader still has it */
    bool started; /* its constructors have begun, or may have */

    /* For slots.c and patches.c. */
    struct patch *patches; /* a hash table, of which `patch_places` are or have been in use */
    size_t patch_count, patch_places, patch_capacity;
    struct imports *imports; /* NULL until the object has been scanned often */
    size_t scans;
    bool unbound; /* a hooked lazy slot has no definition in scope yet */
    int refused;  /* the errno with which a slot could not be patched */

    /* For sites.c. */
    struct {
        bool essential; /* it is libc, the loader, or an interposer that stands in for libc */
        bool searched;
        struct missed_call missed; /* the first that only the kernel source can hear */
    } sites;
};

/* True in libreltap.a: the object that holds this copy of reltap is also someone else's code. */
extern bool objects_self_is_host __attribute__((visibility("hidden")));

struct object *objects_first(void);
struct object *objects_last(void);
struct object *objects_at(const void *address);
struct object *objects_libc(void);                /* the program's own */
bool object_is_self(const struct object *object); /* it holds this copy of reltap */
bool object_is_loader(const struct object *object);

/* Whether an LD_AUDIT library has a say in what a symbol is bound to. */
bool objects_are_audited(void);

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

/* Forgets them all, in whatever state a fork has left their records. */
void objects_abandon(void);

/* Safe inside a release. */
bool objects_describe(const void *address, reltap_object *description);

/* The same, with where the object's .eh_frame_hdr is, which may be empty. */
bool objects_describe_code(const void *address, reltap_object *description, struct span *table);

#endif
