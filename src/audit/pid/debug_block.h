/* What the copies of reltap in a process say about themselves. */
#ifndef AUDIT_DEBUG_BLOCK_H
#define AUDIT_DEBUG_BLOCK_H

#include <jansson.h>

#include "audit/pid/process.h"

struct route {
    uint64_t stub, original;
    char *symbol;
    json_t *owners; /* of its hooks, in order */
};

/* `length` bytes at `address` that jump to `stub`, for as long as nobody writes over them. A short
 * jump's `stub` is the address of another site, which lies in padding. */
struct site {
    uint64_t address, stub;
    uint32_t length, number;
    bool active;
};

struct reltap_patches {
    ARRAY(struct route) routes;
    ARRAY(struct site) sites;
};

/* Adds the routes and sites of the debug block at an address, and returns the rest as a record for
 * the report. NULL if the block cannot be read or has a version that we do not know. */
json_t *debug_block_read(struct reltap_patches *patches, struct process *process, uint64_t block);
void reltap_patches_free(struct reltap_patches *patches);

/* The route whose stub is at an address, or NULL. */
const struct route *route_with_stub(const struct reltap_patches *patches, uint64_t address);

/* The site at exactly this address, or NULL. */
const struct site *site_starting_at(const struct reltap_patches *patches, uint64_t address);

#endif
