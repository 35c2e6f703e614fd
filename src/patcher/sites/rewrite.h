/* Changing a few bytes of code that other threads may be running. */
#ifndef PATCHER_SITES_REWRITE_H
#define PATCHER_SITES_REWRITE_H

#include "patcher/objects/objects.h"
#include "patcher/objects/protect.h"

/* A thread runs either all of the old bytes or all of the new, of which there are at most 8.
 * Returns 0 or a negative errno. The caller closes the window. */
int rewrite_code(const struct object *object, struct window *window, uint8_t *address,
                 const uint8_t *bytes, size_t count);

#endif
