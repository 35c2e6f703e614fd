/* What the copies of reltap in a process say about themselves. */
#ifndef AUDIT_TAP_H
#define AUDIT_TAP_H

#include <jansson.h>

#include "audit/pid/process.h"

struct route {
    uint64_t stub, original;
    char *symbol;
    json_t *owners; /* of its hooks, in order */
};

struct site {
    uint64_t address, stub;
    uint32_t length, number;
};

struct tap {
    ARRAY(struct route) routes;
    ARRAY(struct site) sites;
};

/* Adds the routes and sites of the debug block at an address, and returns the rest as a record for
 * the report. NULL if the block cannot be read or has a version that we do not know. */
json_t *tap_read(struct tap *tap, struct process *process, uint64_t block);
void tap_free(struct tap *tap);

/* NULL unless the address is a route's stub. */
const struct route *tap_route(const struct tap *tap, uint64_t address);

#endif
