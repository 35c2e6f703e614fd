/* The entries of a process's record: one for each slot, patch, library or cache worth a word. */
#ifndef AUDIT_ENTRY_H
#define AUDIT_ENTRY_H

#include "audit/pid/scan.h"

/* Appends an entry that has no state yet. `object` and `symbol` may be NULL. */
json_t *entry_add(struct scan *scan, const char *kind, const struct object *object, uint64_t offset,
                  const char *symbol);

/* Appends an entry for changed code, with its bytes as they are now. */
json_t *entry_add_patch(struct scan *scan, const struct object *object, uint64_t address,
                        size_t length, const char *symbol);

/* Sets an entry's state, and its finding, which may be NULL. */
void entry_judge(json_t *entry, const char *state, const char *finding);

/* Says where an address lies, and returns its object if it has one. */
const struct object *entry_set_target(struct scan *scan, json_t *entry, uint64_t address,
                                      const char *symbol);

/* Judges the entry as a patch that is not reltap's and leads to `address`, perhaps through
 * trampolines. `hook` lacks only its interposer. */
void entry_blame(struct scan *scan, json_t *entry, uint64_t address, struct found_hook hook);

/* Reads the jump at an address, if there is one. Its target is made direct. */
bool read_jump(struct scan *scan, const struct cpu *cpu, uint64_t address, struct jump *jump);

#endif
