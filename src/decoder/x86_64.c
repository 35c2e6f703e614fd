/* Enough of the x86-64 encoding to step through compiled code. */
#include "decoder/x86_64.h"

/* What follows each opcode:
 *   .  nothing        m  ModRM               1  imm8           b  ModRM, imm8
 *   2  imm16          z  imm16 or imm32      Z  ModRM, then z  4  rel32
 *   v  z, or imm64    t  ModRM, and an immediate if it is TEST
 *   p  it is a prefix r  it is REX           V  it is (E)VEX   3  a third opcode byte, ModRM
 *   T  a third opcode byte, ModRM, imm8      a  an address of 64 bits
 *   X  it is XOP, or else POP                ?  invalid, or not worth knowing */
static const char one_byte[] = "mmmm1z??mmmm1z??"
                               "mmmm1z??mmmm1z??"
                               "mmmm1zp?mmmm1zp?"
                               "mmmm1zp?mmmm1zp?"
                               "rrrrrrrrrrrrrrrr"
                               "................"
                               "??VmppppzZ1b...."
                               "1111111111111111"
                               "bZ?bmmmmmmmmmmmX"
                               "..........?....."
                               "aaaa....1z......"
                               "11111111vvvvvvvv"
                               "bb2.VVbZ?.2..1?."
                               "mmmm???.mmmmmmmm"
                               "1111111144?1...."
                               "p.pp..tt......mm";
static const char two_byte[] = "mmmm?.....?.?m??"
                               "mmmmmmmmmmmmmmmm"
                               "mmmm????mmmmmmmm"
                               "......??3?T?????"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "bbbbmmm.mmmmmmmm"
                               "4444444444444444"
                               "mmmmmmmmmmmmmmmm"
                               "...mbmmm...mbmmm"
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

/* Moves past the rest of a VEX, EVEX or XOP prefix and past the opcode, and says what follows. */
static char read_vector_prefix(const uint8_t **at, struct x86_64_parts *parts)
{
    static const char by_map[] = "?.mb?mm?bm?";
    const uint8_t *bytes = *at;
    size_t length = parts->opcode == 0xc5 ? 1 : parts->opcode == 0x62 ? 3 : 2;
    parts->map = length == 1 ? 1 : bytes[0] & (length == 3 ? 7 : 0x1f);
    parts->rex = (uint8_t)~bytes[0] >> 5 & (length == 1 ? REX_R : 7);
    parts->vvvv = (uint8_t)~bytes[length > 1] >> 3 & 15;
    parts->opcode = bytes[length];
    *at += length + 1;
    if (parts->map == 1)
        return two_byte[parts->opcode];
    return (char)(parts->map < sizeof by_map - 1 ? by_map[parts->map] : '?');
}

/* Moves past the prefixes and the opcode, and says what follows. */
static char read_opcode(const uint8_t **at, struct x86_64_parts *parts)
{
    for (int i = 1; one_byte[**at] == 'p' && i < X86_64_LONGEST; i++)
        parts->narrow |= *(*at)++ == 0x66;
    if (one_byte[**at] == 'r')
        parts->rex = *(*at)++ & 15;
    char form = one_byte[parts->opcode = *(*at)++];
    if (form == 'X')
        form = (char)(**at & 0x18 ? 'V' : 'm');
    if (form == 'V')
        return read_vector_prefix(at, parts);
    if (parts->opcode != 0x0f)
        return form;
    parts->map = 1;
    form = two_byte[parts->opcode = *(*at)++];
    if (form != '3' && form != 'T')
        return form;
    parts->map = form == '3' ? 2 : 3;
    parts->opcode = *(*at)++;
    return (char)(form == '3' ? 'm' : 'b');
}

/* The length of what follows the opcode, or -1. */
static int read_operands(const uint8_t *at, char form, struct x86_64_parts *parts)
{
    int z = parts->narrow && !(parts->rex & REX_W) ? 2 : 4, immediate = 0;
    switch (form) {
    case '.':
        return 0;
    case '1':
    case '2':
    case '4':
        return form - '0';
    case 'z':
        return z;
    case 'v':
        return parts->rex & REX_W ? 8 : z;
    case 'a':
        return 8;
    case 'b':
        immediate = 1;
        break;
    case 'Z':
        immediate = z;
        break;
    case 't':
        immediate = *at & 0x30 ? 0 : parts->opcode & 1 ? z : 1;
        break;
    case 'm':
        break;
    default:
        return -1;
    }
    parts->has_modrm = true;
    parts->modrm = *at;
    return (int)modrm_length(at) + immediate;
}

size_t x86_64_decode(const uint8_t *code, const uint8_t *end, struct x86_64_parts *parts)
{
    enum { READ_AHEAD = 32 };
    uint8_t last[READ_AHEAD];
    size_t left = code < end ? (size_t)(end - code) : 0;
    if (left < READ_AHEAD)
        code = memcpy(memset(last, 0, sizeof last), code, left);
    const uint8_t *at = code;
    *parts = (struct x86_64_parts){0};
    char form = read_opcode(&at, parts);
    int operands = read_operands(at, form, parts);
    size_t length = (size_t)(at - code + operands);
    return operands >= 0 && length <= left && length <= X86_64_LONGEST ? length : 0;
}
