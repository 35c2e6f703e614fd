/* An object's record of the slots that we have written. Needs patcher_lock. */
#ifndef PATCHER_PATCHES_H
#define PATCHER_PATCHES_H

#include "patcher/chains/routes.h"
#include "patcher/objects/objects.h"

struct patch {
    void **address;
    void *found;         /* what to put back */
    void *earlier;       /* or this, if `found` is an interposer's wrapper that has been unloaded */
    struct route *route; /* NULL once the patch is dropped */
    bool provisional;    /* see scope_bind */
    bool is_data;        /* the program may point it elsewhere */
};

/* NULL if the slot has none. */
struct patch *patch_at(const struct object *object, void **address);

/* Sees that the next patch_record cannot fail. It may move every patch. */
bool patches_make_room(struct object *object);

/* Replaces any patch of the same slot. */
void patch_record(struct object *object, struct patch patch);

/* NULL is accepted. */
void patch_drop(struct object *object, struct patch *patch);

void patches_forget(struct object *object);

#endif
