#include "host/services/signing_notes.h"

#include <stdbool.h>

enum { NOP = 0x00, NEGATE_RA_STATE = 0x2d, OFFSET = 0x80, HIGH_BITS = 0xc0 };

/* By opcode, a letter for each part of its operands: `b` a byte, `n` a LEB128 number, and `e` an
 * expression, which starts with its length. NULL for one that is not known. */
static const char *const OPERANDS[1 << 6] = {
    [0x00] = "",  [0x02] = "b",  [0x03] = "bb", [0x04] = "bbbb", [0x05] = "nn", [0x06] = "n",
    [0x07] = "n", [0x08] = "n",  [0x09] = "nn", [0x0a] = "",     [0x0b] = "",   [0x0c] = "nn",
    [0x0d] = "n", [0x0e] = "n",  [0x0f] = "e",  [0x10] = "ne",   [0x11] = "nn", [0x12] = "nn",
    [0x13] = "n", [0x14] = "nn", [0x15] = "nn", [0x16] = "ne",   [0x2d] = "",   [0x2e] = "n",
};

/* Reads a LEB128 number, or as much of it as lies before `limit`. */
static uint32_t take_number(const uint8_t **at, const uint8_t *limit)
{
    uint32_t number = 0;
    bool more = true;
    for (unsigned shift = 0; more && *at < limit; shift += 7) {
        more = **at & 0x80;
        number |= shift < 32 ? (uint32_t)(**at & 0x7f) << shift : 0;
        ++*at;
    }
    return number;
}

/* Whether a byte is an opcode, and not part of an operand. */
static bool is_opcode(const uint8_t *at, const uint8_t *byte)
{
    while (at < byte) {
        uint8_t opcode = *at++, high = opcode & HIGH_BITS;
        const char *operand = !high ? OPERANDS[opcode] : high == OFFSET ? "n" : "";
        if (!operand)
            return false;
        for (; *operand; operand++) {
            uint32_t number = *operand == 'b' ? 0 : take_number(&at, byte + 1);
            at += *operand == 'b' ? 1 : *operand == 'e' ? number : 0;
        }
    }
    return at == byte;
}

void signing_notes_hide(struct instructions instructions, uintptr_t address, uint8_t *copy,
                        size_t length)
{
    for (size_t i = 0; i < length; i++, address++)
        if (copy[i] == NEGATE_RA_STATE && address >= instructions.start &&
            address < instructions.end &&
            is_opcode((const uint8_t *)instructions.start, (const uint8_t *)address))
            copy[i] = NOP;
}
