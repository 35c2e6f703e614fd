/* An object's code as it was built, without the breakpoints and jumps that others have put in. */
#ifndef PATCHER_SITES_ORIGINAL_H
#define PATCHER_SITES_ORIGINAL_H

#include "patcher/objects/objects.h"

/* One executable segment. Addresses here are those of the view: add `to_live` for the running
 * code's. That is 0 if the object's file is gone, so that the running code is all there is. */
struct original {
    const struct object *object;
    const uint8_t *start, *end;
    intptr_t to_live;
};

void original_open(struct original *code, const struct object *object, const Elf64_Phdr *segment);
void original_close(const struct original *code);

static inline uint8_t *live_address(const struct original *code, const uint8_t *address)
{
    return (uint8_t *)((intptr_t)address + code->to_live);
}

/* Between `end` and `next`, the start of the next function, is padding or code with no entry. */
struct function {
    const uint8_t *start, *end, *next;
};

/* By the unwind table, the last function that starts at or before `address`, or else the first.
 * Returns false if the table has none in this segment. */
bool original_function(const struct original *code, const uint8_t *address,
                       struct function *function);

/* Maps the pages of an object's file that are loaded at `address`, or returns NULL if the file is
 * gone or has been replaced. */
void *original_map(const struct object *object, uintptr_t address, size_t length, int protection,
                   int flags);

#endif
