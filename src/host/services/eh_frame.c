#include "host/services/eh_frame.h"

#include "base/sys.h"

/* A wrong table may lead to any bytes, and a sanitizer would take reading those for a fault. */
__attribute__((no_sanitize("address", "thread"))) static uint8_t take_byte(struct cursor *cursor)
{
    uintptr_t page_end = page_down(cursor->at) + page_size();
    cursor->failed = !cursor_has_more(cursor) || !page_end ||
                     (cursor->readable != page_end && !sys_readable((void *)cursor->at));
    if (cursor->failed)
        return 0;
    cursor->readable = page_end;
    return *(const uint8_t *)cursor->at++;
}

uint64_t take_fixed(struct cursor *cursor, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)take_byte(cursor) << 8 * i;
    return value;
}

static uint64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits < 64 && value >> (bits - 1) & 1 ? value | UINT64_MAX << bits : value;
}

static uint64_t take_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 0; bits < 64; bits += 7) {
        uint8_t byte = take_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << bits;
        if (!(byte & 0x80))
            return is_signed ? extend_sign(value, bits + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

uint64_t take_unsigned(struct cursor *cursor)
{
    return take_leb128(cursor, false);
}

int64_t take_signed(struct cursor *cursor)
{
    return (int64_t)take_leb128(cursor, true);
}

struct cursor take_block(struct cursor *cursor, uint64_t length)
{
    cursor->failed |= length > cursor->end - cursor->at;
    struct cursor block = *cursor;
    block.end = cursor->at += cursor->failed ? 0 : length;
    return block;
}

/* The parts of a pointer's encoding. */
enum { SIZE = 0x07, SIGNED = 0x08, FORMAT = SIZE | SIGNED, FROM_HERE = 0x10 };

static uintptr_t take_pointer(struct cursor *cursor, unsigned encoding)
{
    enum { WORD, LEB128, TWO_BYTES, FOUR_BYTES, EIGHT_BYTES };
    uintptr_t base = encoding & FROM_HERE ? cursor->at : 0;
    unsigned size = encoding & SIZE, bytes = size == TWO_BYTES ? 2 : size == FOUR_BYTES ? 4 : 8;
    cursor->failed |= size > EIGHT_BYTES || encoding & ~(FORMAT | FROM_HERE);
    if (size == LEB128)
        return base + take_leb128(cursor, encoding & SIGNED);
    uint64_t value = take_fixed(cursor, bytes);
    return base + (encoding & SIGNED ? extend_sign(value, 8 * bytes) : value);
}

/* The contents of the next entry of either kind. They are empty at the table's end. */
static struct cursor take_entry(struct cursor *table)
{
    uint64_t length = take_fixed(table, 4);
    return take_block(table, length == UINT32_MAX ? take_fixed(table, 8) : length);
}

/* How the entries that share a common one are laid out. */
struct layout {
    unsigned encoding; /* of a function's address */
    bool has_data;     /* between that and the instructions */
};

/* Each letter of the augmentation names the next part of its data. */
static bool read_augmentation(struct cursor letters, struct cursor data, struct frame_entry *entry,
                              struct layout *layout)
{
    for (uint8_t letter; (letter = take_byte(&letters));) {
        if (letter == 'R')
            layout->encoding = take_byte(&data);
        else if (letter == 'P') /* the personality routine */
            take_pointer(&data, take_byte(&data) & FORMAT);
        else if (letter == 'L') /* the encoding of its tables */
            take_byte(&data);
        else if (letter == 'S')
            entry->is_signal_frame = true;
        else if (letter != 'B' && letter != 'G') /* aarch64's second key, and its tagged stacks */
            return false;
    }
    return !data.failed;
}

static bool read_common(struct cursor place, struct frame_entry *entry, struct layout *layout)
{
    struct cursor in = take_entry(&place);
    uint64_t id = take_fixed(&in, 4), version = take_byte(&in);
    struct cursor letters = in;
    while (take_byte(&in))
        ;
    entry->code_unit = take_unsigned(&in);
    entry->data_unit = (uint64_t)take_signed(&in);
    entry->return_register = version == 1 ? take_byte(&in) : take_unsigned(&in);
    uint8_t first = take_byte(&letters);
    layout->has_data = first == 'z';
    if (first && !(layout->has_data &&
                   read_augmentation(letters, take_block(&in, take_unsigned(&in)), entry, layout)))
        return false;
    entry->common = in;
    return !in.failed && id == 0 && (version == 1 || version == 3);
}

static bool read_function(struct cursor in, struct frame_entry *entry)
{
    struct cursor common = {.at = in.at, .end = UINTPTR_MAX, .readable = in.readable};
    uint64_t distance = take_fixed(&in, 4);
    struct layout layout = {0};
    common.at -= distance;
    *entry = (struct frame_entry){0};
    if (!distance || !read_common(common, entry, &layout))
        return false;
    entry->start = take_pointer(&in, layout.encoding);
    entry->length = take_pointer(&in, layout.encoding & FORMAT);
    if (layout.has_data)
        take_block(&in, take_unsigned(&in));
    entry->own = in;
    return !in.failed && entry->start + entry->length > entry->start;
}

bool eh_frame_read(uintptr_t address, struct frame_entry *entry)
{
    return read_function(take_entry(&(struct cursor){.at = address, .end = UINTPTR_MAX}), entry);
}

void eh_frame_each(uintptr_t table, frame_entry_fn *visit)
{
    struct frame_entry entry;
    for (struct cursor rest = {.at = table, .end = UINTPTR_MAX};;) {
        uintptr_t address = rest.at;
        struct cursor contents = take_entry(&rest);
        bool is_function = read_function(contents, &entry);
        if (is_function)
            visit(address, &entry);
        if (!cursor_has_more(&contents) || (is_function && address == table))
            return;
    }
}
