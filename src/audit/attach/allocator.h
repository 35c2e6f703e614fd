/* Which code of a program is the allocator that was linked into it. Names do not tell: the program
 * may be stripped, and malloc often ends by jumping to a function with none.
 *
 * Its inner functions are those that malloc and its kin reach by direct calls and jumps. A function
 * that enters an inner one is another way in, such as mallocx, or has the allocator inlined. */
#ifndef AUDIT_ATTACH_ALLOCATOR_H
#define AUDIT_ATTACH_ALLOCATOR_H

#include "audit/elf/image.h"
#include "decoder/code.h"

struct allocator_code {
    const struct image *image;
    struct code code;
    uint64_t to_address; /* from a byte of `code` to its address in the file */
    /* The starts of the entries, and after them of the inner functions. */
    ARRAY(const uint8_t *) functions;
    size_t entries;
    bool is_known; /* otherwise any code may be the allocator's */
};

/* The image must outlive `found`, whose `functions.items` the caller frees. */
void allocator_code_find(struct allocator_code *found, const struct image *image);

/* Whether the function that holds an address of the file is the allocator's, or may be. */
bool allocator_code_holds(const struct allocator_code *allocator, uint64_t address);

#endif
