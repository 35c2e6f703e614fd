#include "decoder/aarch64.h"
#include "decoder/idioms.h"

/* Applies one of the instructions that build a far jump's target. */
static bool build_target(uint32_t word, uint64_t address, struct jump *jump)
{
    unsigned shift = (word >> 21 & 3) * 16;
    uint64_t part = (uint64_t)(word >> 5 & 0xffff) << shift;
    if ((word & 0xff800000) == 0xd2800000) { /* movz */
        jump->target = part;
    } else if ((word & 0xff800000) == 0xf2800000) { /* movk */
        jump->target = (jump->target & ~(0xffffULL << shift)) | part;
    } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        jump->target = ((address >> 12) + (signed_field(word, 5, 19) << 2 | (word >> 29 & 3)))
                       << 12;
    } else if ((word & 0xffc00000) == 0x91000000) { /* add */
        jump->target += word >> 10 & 0xfff;
    } else if ((word & 0xff000000) == 0x58000000) { /* ldr, of a literal */
        jump->target = address + (signed_field(word, 5, 19) << 2);
        jump->indirect = true;
    } else {
        return false;
    }
    return true;
}

static bool decode_jump(const uint8_t *code, uint64_t address, struct jump *jump)
{
    *jump = (struct jump){0};
    uint32_t built = 31; /* the register that holds the target: none yet */
    for (size_t at = 0; at < IDIOM_MAX_LENGTH; at += 4) {
        uint32_t word = word_at(code + at);
        jump->length = at + 4;
        if (at == 0 && (word & 0xffffff3f) == 0xd503241f) /* bti */
            continue;
        if (built == 31 && (word & 0xfc000000) == 0x14000000) { /* b */
            jump->target = address + at + (signed_field(word, 0, 26) << 2);
            return true;
        }
        if ((word & 0xfffffc1f) == 0xd61f0000) /* br */
            return built != 31 && (word >> 5 & 31) == built;
        if (!build_target(word, address + at, jump))
            return false;
        built = word & 31;
    }
    return false;
}

/* gdb and lldb write brk #0, and the kernel brk #5. */
static bool decode_trap(const uint8_t *code, uint64_t address, struct trap *trap)
{
    uint32_t word = word_at(code);
    *trap = (struct trap){
        .length = 4, .only_uprobes = word == 0xd42000a0, .only_debuggers = word == 0xd4200000};
    return trap->only_uprobes || trap->only_debuggers;
}

/* adrp, perhaps add, and then ldr into w0. */
static uint64_t decode_getter(const uint8_t *code, uint64_t address)
{
    struct jump built = {0};
    for (size_t at = 0; at < IDIOM_MAX_LENGTH; at += 4) {
        uint32_t word = word_at(code + at);
        if ((word & 0xffc0001f) == 0xb9400000)
            return built.target ? built.target + 4ULL * (word >> 10 & 0xfff) : 0;
        bool is_hint = (word & 0xfffff01f) == 0xd503201f;
        if (!is_hint && !build_target(word, address + at, &built))
            break;
    }
    return 0;
}

const struct idioms idioms_aarch64 = {4, decode_jump, decode_trap, decode_getter};
