/* Enough of the x86-64 encoding to step through compiled code. */
#include "decoder/x86_64.h"

#include <stdbool.h>

/* What follows each opcode:
 *   .  nothing        m  ModRM               1  imm8           b  ModRM, imm8
 *   2  imm16          z  imm16 or imm32      Z  ModRM, then z  4  rel32
 *   v  z, or imm64    t  ModRM, and an immediate if it is TEST
 *   p  it is a prefix r  it is REX           V  it is VEX      3  a third opcode byte, ModRM
 *   T  a third opcode byte, ModRM, imm8      ?  invalid, or not worth knowing */
static const char one_byte[] = "mmmm1z??mmmm1z??"
                               "mmmm1z??mmmm1z??"
                               "mmmm1zp?mmmm1zp?"
                               "mmmm1zp?mmmm1zp?"
                               "rrrrrrrrrrrrrrrr"
                               "................"
                               "???mppppzZ1b...."
                               "1111111111111111"
                               "bZ?bmmmmmmmmmmmm"
                               "..........?....."
                               "????....1z......"
                               "11111111vvvvvvvv"
                               "bb2.VVbZ?.2..1?."
                               "mmmm???.mmmmmmmm"
                               "1111111144?1...."
                               "p.pp..tt......mm";
static const char two_byte[] = "mmmm?.....?.?m??"
                               "mmmmmmmmmmmmmmmm"
                               "????????mmmmmmmm"
                               "......??3?T?????"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "bbbbmmm.????mmmm"
                               "4444444444444444"
                               "mmmmmmmmmmmmmmmm"
                               "...mbm??...mbmmm"
                               "mmmmmmmmmmbmmmmm"
                               "mmbmbbbm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmm?";

static size_t modrm_length(const uint8_t *code)
{
    unsigned mode = code[0] >> 6, base = code[0] & 7;
    if (mode == 3)
        return 1;
    size_t length = 1;
    if (base == 4)
        base = code[length++] & 7;
    return length + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

/* Moves past a VEX prefix and its opcode, and says what follows. */
static char read_vex(const uint8_t **at, uint8_t prefix)
{
    unsigned map = prefix == 0xc4 ? *(*at)++ & 0x1f : 1;
    uint8_t opcode = (*at)[1];
    *at += 2;
    if (map == 1)
        return two_byte[opcode];
    return (char)(map == 2 ? 'm' : map == 3 ? 'b' : '?');
}

size_t x86_64_length(const uint8_t *code)
{
    const uint8_t *at = code;
    bool narrow = false, wide = false;
    for (; one_byte[*at] == 'p' && at < code + 14; at++)
        narrow |= *at == 0x66;
    if (one_byte[*at] == 'r')
        wide = *at++ & 8;
    uint8_t opcode = *at++;
    char form = one_byte[opcode];
    if (opcode == 0x0f)
        form = two_byte[*at++];
    else if (form == 'V')
        form = read_vex(&at, opcode);

    size_t length = (size_t)(at - code), z = narrow && !wide ? 2 : 4;
    switch (form) {
    case '.':
        return length;
    case '1':
    case '2':
    case '4':
        return length + (size_t)(form - '0');
    case 'z':
        return length + z;
    case 'v':
        return length + (wide ? 8 : z);
    case 'm':
        return length + modrm_length(at);
    case 'b':
        return length + modrm_length(at) + 1;
    case 'Z':
        return length + modrm_length(at) + z;
    case 't':
        return length + modrm_length(at) + (*at & 0x30 ? 0 : opcode & 1 ? z : 1);
    case '3':
    case 'T':
        return length + 1 + modrm_length(at + 1) + (form == 'T');
    default:
        return 0;
    }
}
