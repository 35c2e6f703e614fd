/* Making an object's relocated slots agree with the hooks that are wanted. Needs patcher_locked. */
#ifndef PATCHER_SLOTS_H
#define PATCHER_SLOTS_H

#include "patcher/chains/hooks.h"
#include "patcher/objects/objects.h"

enum slots_scope {
    SLOTS_CHANGED, /* the symbols whose hooks have changed */
    SLOTS_ALL      /* every symbol, which also takes back the slots that were overwritten */
};

/* Returns -ENOMEM if a route could not be made. That or any other failure is left in
 * object->refused: a denial, or ENOTSUP for a slot that an LD_AUDIT library keeps unbound. */
int slots_update(struct object *object, enum slots_scope scope);

bool slots_have_patch(const struct object *object, const char *symbol);

/* How many slots someone has overwritten, in so many places of an object's table. It needs only
 * patcher_lock, and is safe inside a release. */
size_t slots_count_overwritten(const struct object *object, size_t most_places);

/* How many such slots the updates have come upon since the last call. */
size_t slots_take_losses(void);

/* Whether an update has retired a route since the last call. Other slots may still lead to it. */
bool slots_need_second_pass(void);

/* How many times a slot has ever been written. */
uint64_t slots_count_writes(void);

/* Unpatches the slots whose original has been unloaded, and marks the object `unbound`. */
void slots_unbind_dead(struct object *object);

/* Frees the record of an object's patches, without touching the object, which is to be removed. */
void slots_forget(struct object *object);

/* Goes with objects_abandon. The next update records anew the slots that hold our stubs. */
void slots_abandon(void);

/* Whether `function` is the PLT entry that stands for a symbol in a non-PIE program. A call to it
 * goes on through the program's own slot. */
bool slots_is_stand_in(const char *name, const void *function);

#endif
