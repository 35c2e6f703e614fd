/* What the loader would have put in a slot.
 *
 * The objects that a namespace starts with are searched in the order of the list. The flags of a
 * later dlopen are private to the loader, so any binding that some flags would give is accepted. */
#ifndef AUDIT_BINDING_H
#define AUDIT_BINDING_H

#include "audit/pid/loaded.h"

struct definition {
    const struct object *object;
    uint32_t symbol;
    uint32_t hash;
    uint32_t next; /* in its bucket, in load order; 0 ends it */
};

/* Every exported symbol of the process, by name. */
struct bindings {
    const struct loaded *loaded;
    struct process *process;
    ARRAY(struct definition) definitions;
    uint32_t *buckets;
    size_t bucket_count;
};

void bindings_build(struct bindings *bindings, const struct loaded *loaded,
                    struct process *process);
void bindings_free(struct bindings *bindings);

/* The first definition that suits a slot among the initial objects, or NULL. */
const struct definition *binding_initial(const struct bindings *bindings, const struct object *user,
                                         const struct slot *slot);

/* Whether it hides a definition in a later object. */
bool binding_interposes(const struct bindings *bindings, const struct definition *definition);

uint64_t definition_address(const struct definition *definition);

/* Whether the loader could have resolved the slot to `value`. */
bool binding_allows(const struct bindings *bindings, const struct object *user,
                    const struct slot *slot, uint64_t value);

#endif
