/* A process's objects, as its loader lists them. */
#ifndef AUDIT_LOADED_H
#define AUDIT_LOADED_H

#include "audit/pid/object.h"

struct loaded {
    ARRAY(struct object) objects; /* in load order, namespace by namespace; the program is first */
    bool unsettled;               /* the loader was at work, or an object could not be read */
};

/* Returns NULL, or the cause of the failure. Free it either way. */
const char *loaded_read(struct loaded *loaded, struct process *process);
void loaded_free(struct loaded *loaded);

/* Lists the objects from the address of the loader's r_debug. */
void loaded_walk(struct loaded *loaded, struct process *process, uint64_t debug);

/* The object that holds an address, or NULL. */
const struct object *loaded_object_at(const struct loaded *loaded, uint64_t address);

/* An object and all that it needs, in the loader's order of search. The caller frees `items`. */
typedef ARRAY(const struct object *) object_list;
object_list loaded_scope(const struct loaded *loaded, const struct object *root);

#endif
