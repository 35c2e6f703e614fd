/* An object's .eh_frame_hdr: the list of its functions, sorted by address. Safe inside a release.
 */
#ifndef DECODER_UNWIND_TABLE_H
#define DECODER_UNWIND_TABLE_H

#include "base/span.h"

struct unwind_row {
    uintptr_t function, entry; /* the function's start, and its entry in .eh_frame */
    uintptr_t next_function;   /* UINTPTR_MAX after the last */
};

/* The last function that starts at or before `address`, or else the first. False if the table is
 * empty, cut short, or not in the encoding that every linker uses. */
bool unwind_table_find(struct span table, uintptr_t address, struct unwind_row *row);

#endif
