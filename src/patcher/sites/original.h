/* An object's code as it was built, without the breakpoints and jumps that others have put in. */
#ifndef PATCHER_SITES_ORIGINAL_H
#define PATCHER_SITES_ORIGINAL_H

#include "decoder/search.h"
#include "patcher/objects/objects.h"

/* A search of one object. It reads a view of the object's file: add `to_live` to an address there
 * for the running code's. That is 0 if the file is gone, so that the running code is all there is.
 */
struct original {
    struct search search;
    const struct object *object;
    const uint8_t *except; /* that of the search, in the running code */
    intptr_t to_live;
};

/* Returns false if some of the code may be run but not read. */
bool original_search(struct original *original);

static inline uint8_t *live_address(const struct original *original, const uint8_t *address)
{
    return address ? (uint8_t *)((intptr_t)address + original->to_live) : NULL;
}

/* Maps privately the pages of an object's file that are loaded at `address`, or returns NULL if the
 * file is gone or has been replaced. */
void *original_copy(const struct object *object, uintptr_t address, size_t length);

#endif
