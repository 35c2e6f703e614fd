/* The parts of an x86-64 instruction. */
#ifndef DECODER_X86_64_H
#define DECODER_X86_64_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { X86_64_LONGEST = 15, REX_B = 1, REX_R = 4, REX_W = 8 };

struct x86_64_parts {
    uint8_t map; /* 0 for an opcode of one byte, 1 after 0f, 2 after 0f 38, and so on */
    uint8_t opcode;
    uint8_t rex;    /* its low four bits, however they were encoded */
    uint8_t vvvv;   /* the extra register of VEX and its kin */
    bool narrow;    /* it has the prefix 66 */
    bool has_modrm; /* which is then `modrm` */
    uint8_t modrm;
};

/* The length of the instruction at `code`, or 0 for one that is not known or does not end by `end`.
 */
size_t x86_64_decode(const uint8_t *code, const uint8_t *end, struct x86_64_parts *parts);

static inline int32_t read_int32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

#endif
