/* On aarch64, a function's unwind instructions note where it signs its return address. libunwind
 * before 1.7 gives up at such a note, and stacks.c strips every signature anyway. So the notes are
 * hidden from libunwind as it reads. */
#ifndef HOST_SERVICES_SIGNING_NOTES_H
#define HOST_SERVICES_SIGNING_NOTES_H

#include <stddef.h>
#include <stdint.h>

/* One function's DWARF call frame instructions. */
struct instructions {
    uintptr_t start, end;
};

/* `copy` holds the `length` bytes at `address`. Those that are notes become DW_CFA_nop. */
void signing_notes_hide(struct instructions instructions, uintptr_t address, uint8_t *copy,
                        size_t length);

#endif
