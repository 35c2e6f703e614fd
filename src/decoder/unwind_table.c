#include "decoder/unwind_table.h"

#include <string.h>

struct header {
    uint8_t format[4];
    int32_t frames;
    uint32_t count;
    struct {
        int32_t function, entry; /* offsets from the header */
    } rows[];
};

static uintptr_t function_of(const struct header *header, size_t row)
{
    return row < header->count ? (uintptr_t)header + (uintptr_t)header->rows[row].function
                               : UINTPTR_MAX;
}

bool unwind_table_find(struct span table, uintptr_t address, struct unwind_row *row)
{
    /* Version 1, and 32 bits for each field. */
    static const uint8_t USUAL[] = {1, 0x1b, 0x03, 0x3b};
    const struct header *header = (const struct header *)table.start;
    size_t bytes = table.end - table.start, low = 0;
    if (bytes < sizeof *header || table.start % _Alignof(struct header) ||
        memcmp(header->format, USUAL, sizeof USUAL) != 0 || !header->count ||
        header->count > (bytes - sizeof *header) / sizeof *header->rows)
        return false;
    for (size_t high = header->count; low + 1 < high;) {
        size_t middle = low + (high - low) / 2;
        *(function_of(header, middle) <= address ? &low : &high) = middle;
    }
    *row = (struct unwind_row){.function = function_of(header, low),
                               .entry = table.start + (uintptr_t)header->rows[low].entry,
                               .next_function = function_of(header, low + 1)};
    return true;
}
