/* Reading the entries of .eh_frame, in memory. They are not trusted: no byte is read before the
 * kernel has said that its page can be. Safe inside a release. */
#ifndef HOST_SERVICES_EH_FRAME_H
#define HOST_SERVICES_EH_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A place in a run of bytes. A read that cannot be made gives 0 and sets `failed`, for good. */
struct cursor {
    uintptr_t at, end;
    uintptr_t readable; /* the end of the last page that was found readable, or 0 */
    bool failed;
};

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}

/* A little-endian number of up to 8 bytes, and the two kinds of LEB128. */
uint64_t take_fixed(struct cursor *cursor, unsigned bytes);
uint64_t take_unsigned(struct cursor *cursor);
int64_t take_signed(struct cursor *cursor);

/* A cursor for the next `length` bytes, which `cursor` passes over. */
struct cursor take_block(struct cursor *cursor, uint64_t length);

/* What a function's entry (an FDE) and the common entry that it names (a CIE) say together. */
struct frame_entry {
    uintptr_t start, length; /* of the function */
    uint64_t code_unit, data_unit, return_register;
    bool is_signal_frame;
    struct cursor common, own; /* the call frame instructions of each */
};

/* False if there is no function's entry at `address`. */
bool eh_frame_read(uintptr_t address, struct frame_entry *entry);

/* Calls `visit` for each function in a table, as __register_frame is given one: a whole section,
 * or for LLVM's libunwind a single function's entry. */
typedef void frame_entry_fn(uintptr_t address, const struct frame_entry *entry);
void eh_frame_each(uintptr_t table, frame_entry_fn *visit);

#endif
