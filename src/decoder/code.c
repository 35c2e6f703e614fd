#include "decoder/code.h"

#include "decoder/unwind_table.h"

#include <elf.h>
#include <string.h>

static intptr_t read_offset(const uint8_t *at)
{
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* The row of the last function that starts in this code at or before `address`, with the addresses
 * of the code. If there is none, its `entry` is 0 and its `function` the start of the code. */
static struct unwind_row row_at(const struct code *code, const uint8_t *address)
{
    const struct frames *frames = &code->frames;
    struct unwind_row row, none = {(uintptr_t)code->start, 0, (uintptr_t)code->end};
    struct span table = {(uintptr_t)frames->table, (uintptr_t)frames->end};
    if (!table.start || !unwind_table_find(table, (uintptr_t)address - frames->to_code, &row))
        return none;
    row.function += frames->to_code;
    bool is_before = row.function <= (uintptr_t)address;
    uintptr_t next = !is_before                         ? row.function
                     : row.next_function == UINTPTR_MAX ? UINTPTR_MAX
                                                        : row.next_function + frames->to_code;
    if (next > (uintptr_t)address && next < none.next_function)
        none.next_function = next;
    row.next_function = none.next_function;
    return is_before && row.function >= none.function ? row : none;
}

/* An entry has its length, its parent, the function's relative address and the function's length.
 * Gives 0 for one that is encoded otherwise. */
static size_t length_of(const struct frames *frames, struct unwind_row row)
{
    const uint8_t *entry = (const uint8_t *)row.entry;
    if (!entry || row.entry < (uintptr_t)frames->start || row.entry > (uintptr_t)frames->end ||
        frames->end - entry < 16)
        return 0;
    uintptr_t function = row.entry + 8 + (uintptr_t)read_offset(entry + 8) + frames->to_code;
    return function == row.function ? (uint32_t)read_offset(entry + 12) : 0;
}

const uint8_t *code_function_start(const struct code *code, const uint8_t *address)
{
    return (const uint8_t *)row_at(code, address).function;
}

struct function code_function(const struct code *code, const uint8_t *address)
{
    struct unwind_row row = row_at(code, address);
    size_t length = MIN(length_of(&code->frames, row), row.next_function - row.function);
    const uint8_t *start = (const uint8_t *)row.function;
    return (struct function){start, start + length, (const uint8_t *)row.next_function};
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
