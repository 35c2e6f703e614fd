/* An object's machine code, and the functions that its unwind table shows. Nothing that is read
 * from the object is trusted. */
#ifndef DECODER_CODE_H
#define DECODER_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The loaded segment that holds .eh_frame_hdr. All NULL if there is none. */
struct frames {
    const uint8_t *start, *table, *end;
    uintptr_t to_code; /* what to add to an address that the table gives, to find that code */
};

/* An executable segment or section, wherever its bytes lie for reading. */
struct code {
    const uint8_t *start, *end;
    struct frames frames;
};

/* Between `end` and `next`, the start of the next function, is padding or code with no entry. */
struct function {
    const uint8_t *start, *end, *next;
};

/* The last function that starts at or before `address`. If there is none, an empty one at the start
 * of the code. */
struct function code_function(const struct code *code, const uint8_t *address);

/* The same function's start, without reading more than the table's index. */
const uint8_t *code_function_start(const struct code *code, const uint8_t *address);

/* Calls `visit` for each executable section of a segment, since many linkers put constants beside
 * the code. `file` is the whole ELF file in which the segment's bytes lie. If it is NULL or has no
 * section headers, the segment counts as one section. */
void code_each_section(const struct code *segment, const uint8_t *file, size_t size,
                       void (*visit)(const struct code *section, void *), void *argument);

#endif
