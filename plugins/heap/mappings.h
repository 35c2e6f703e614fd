/* The anonymous mappings that the program has made for itself, and who made each part. */
#ifndef HEAP_MAPPINGS_H
#define HEAP_MAPPINGS_H

#include "ledger.h"

/* Zeroed, it is empty. It changes under its ledger's lock. */
struct mappings {
    struct ledger ledger;
    struct range *root;
};

/* `site` is NULL for addresses that are only reserved, and count as nothing. */
void mappings_add(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                  uintptr_t end, struct site *site);

void mappings_remove(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                     uintptr_t end);

/* Gives the reserved parts of a range to `site`, or with NULL makes them all reserved. */
void mappings_protect(struct mappings *mappings, const struct memory *memory, uintptr_t start,
                      uintptr_t end, struct site *site);

enum { HAS_RESERVED = 1, HAS_USABLE = 2 };

/* Which of those a range has. */
unsigned mappings_in(const struct mappings *mappings, uintptr_t start, uintptr_t end);

#endif
