#include "decoder/idioms.h"
#include "decoder/x86_64.h"

/* movabs $TARGET,%reg; jmp *%reg */
static bool decode_far_jump(const uint8_t *code, struct jump *jump)
{
    if ((code[0] & 0xfe) != 0x48 || (code[1] & 0xf8) != 0xb8)
        return false;
    bool extended = code[0] & 1;
    const uint8_t expected[] = {0x41, 0xff, 0xe0 | (code[1] & 7)};
    memcpy(&jump->target, code + 2, sizeof jump->target);
    jump->length += 12 + extended;
    return !memcmp(code + 10, expected + !extended, 2 + extended);
}

/* The length of the endbr64 that starts the code, or 0. */
static size_t landing_length(const uint8_t *code)
{
    return memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
}

static bool decode_jump(const uint8_t *code, uint64_t address, struct jump *jump)
{
    *jump = (struct jump){.length = landing_length(code)};
    code += jump->length;
    if (code[0] == 0xeb) {
        jump->length += 2;
        jump->target = address + jump->length + (uint64_t)(int8_t)code[1];
        return true;
    }
    if (!memcmp(code, "\xd5\x00\xa1", 3)) { /* jmpabs */
        memcpy(&jump->target, code + 3, sizeof jump->target);
        jump->length += 3 + sizeof jump->target;
        return true;
    }
    jump->indirect = code[0] == 0xff && code[1] == 0x25;
    if (code[0] != 0xe9 && !jump->indirect)
        return decode_far_jump(code, jump);
    jump->length += 5 + jump->indirect;
    jump->target = address + jump->length + (uint64_t)read_int32(code + 1 + jump->indirect);
    return true;
}

/* Linux turns a uprobe on a long nop into a call, which may first step over the red zone. */
static bool decode_trap(const uint8_t *code, uint64_t address, struct trap *trap)
{
    size_t call = memcmp(code, "\x48\x8d\x64\x24\x80", 5) ? 0 : 5;
    if (code[call] == 0xe8)
        *trap = (struct trap){call + 5, .only_uprobes = true,
                              .callee = address + call + 5 + (uint64_t)read_int32(code + call + 1)};
    else
        *trap = (struct trap){.length = code[0] == 0xcc};
    return trap->length != 0;
}

/* mov VARIABLE(%rip),%eax, perhaps after the instructions that make a frame. */
static uint64_t decode_getter(const uint8_t *code, uint64_t address)
{
    size_t at = landing_length(code);
    at += code[at] == 0x55;
    at += memcmp(code + at, "\x48\x89\xe5", 3) ? 0 : 3;
    if (code[at] != 0x8b || code[at + 1] != 0x05)
        return 0;
    return address + at + 6 + (uint64_t)read_int32(code + at + 2);
}

const struct idioms idioms_x86_64 = {1, decode_jump, decode_trap, decode_getter};
