#include "decoder/code.h"

#include <elf.h>
#include <string.h>

/* .eh_frame_hdr in version 1, with the encodings that every linker uses, has a header of three
 * words. Each row then has the offsets from the table of a function and of its entry. */
enum { HEADER_BYTES = 12, ROW_BYTES = 8 };

static intptr_t read_offset(const uint8_t *at)
{
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static size_t count_rows(const struct frames *frames)
{
    static const uint8_t known[] = {1, 0x1b, 0x03, 0x3b};
    size_t room = frames->table ? (size_t)(frames->end - frames->table) : 0;
    if (room < HEADER_BYTES || memcmp(frames->table, known, sizeof known) != 0)
        return 0;
    size_t count = (uint32_t)read_offset(frames->table + 8);
    return count <= (room - HEADER_BYTES) / ROW_BYTES ? count : 0;
}

static uintptr_t row_field(const struct frames *frames, size_t row, size_t field)
{
    return (uintptr_t)frames->table +
           (uintptr_t)read_offset(frames->table + HEADER_BYTES + row * ROW_BYTES + 4 * field);
}

static uintptr_t row_start(const struct frames *frames, size_t row)
{
    return row_field(frames, row, 0) + frames->to_code;
}

static size_t rows_up_to(const struct frames *frames, const uint8_t *address)
{
    size_t low = 0;
    for (size_t high = count_rows(frames); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (row_start(frames, middle) <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* An entry has its length, its parent, the function's relative address and the function's length.
 * Gives 0 for one that is encoded otherwise. */
static size_t row_length(const struct frames *frames, size_t row)
{
    uintptr_t entry = row_field(frames, row, 1);
    if (entry < (uintptr_t)frames->start || entry > (uintptr_t)frames->end ||
        (uintptr_t)frames->end - entry < 16)
        return 0;
    uintptr_t function = entry + 8 + (uintptr_t)read_offset((const uint8_t *)entry + 8);
    return function == row_field(frames, row, 0)
               ? (uint32_t)read_offset((const uint8_t *)entry + 12)
               : 0;
}

const uint8_t *code_function_start(const struct code *code, const uint8_t *address)
{
    size_t rows = rows_up_to(&code->frames, address);
    uintptr_t start = rows ? row_start(&code->frames, rows - 1) : 0;
    return start > (uintptr_t)code->start ? (const uint8_t *)start : code->start;
}

struct function code_function(const struct code *code, const uint8_t *address)
{
    const struct frames *frames = &code->frames;
    size_t rows = rows_up_to(frames, address);
    struct function function = {code->start, code->start, code->end};
    if (rows < count_rows(frames) && row_start(frames, rows) < (uintptr_t)code->end)
        function.next = (const uint8_t *)row_start(frames, rows);
    if (rows && row_start(frames, rows - 1) >= (uintptr_t)code->start) {
        size_t length = row_length(frames, rows - 1);
        function.start = (const uint8_t *)row_start(frames, rows - 1);
        function.end = length < (size_t)(function.next - function.start) ? function.start + length
                                                                         : function.next;
    }
    return function;
}

void code_each_section(const struct code *segment, const uint8_t *file, size_t size,
                       void (*visit)(const struct code *section, void *), void *argument)
{
    Elf64_Ehdr header = {0};
    if (file && size >= sizeof header)
        memcpy(&header, file, sizeof header);
    bool listed = header.e_shentsize == sizeof(Elf64_Shdr) && header.e_shoff < size &&
                  header.e_shnum <= (size - header.e_shoff) / sizeof(Elf64_Shdr);
    bool any = false;
    for (size_t i = 0; listed && i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, file + header.e_shoff + i * sizeof section, sizeof section);
        size_t first = (size_t)(segment->start - file), end = (size_t)(segment->end - file);
        if (section.sh_type != SHT_PROGBITS || !(section.sh_flags & SHF_EXECINSTR) ||
            section.sh_offset < first || section.sh_offset >= end)
            continue;
        if (section.sh_size < end - section.sh_offset)
            end = section.sh_offset + section.sh_size;
        visit(&(struct code){file + section.sh_offset, file + end, segment->frames}, argument);
        any = true;
    }
    if (!any)
        visit(segment, argument);
}
