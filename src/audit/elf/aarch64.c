#include "audit/elf/cpu.h"

#include <elf.h>
#include <string.h>

/* How many instructions before a system call its number may be loaded. */
enum { SETUP_INSTRUCTIONS = 24, NUMBER_REGISTER = 8 };

static uint32_t word_at(const uint8_t *code, size_t at)
{
    uint32_t word;
    memcpy(&word, code + at, sizeof word);
    return word;
}

/* The signed field of `width` bits that starts at bit `low`. */
static uint64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    uint64_t sign = 1ULL << (width - 1);
    return ((word >> low & (2 * sign - 1)) ^ sign) - sign;
}

static bool number_before(const uint8_t *code, size_t at, uint32_t *number)
{
    for (size_t back = 4; back <= at && back <= 4UL * SETUP_INSTRUCTIONS; back += 4) {
        uint32_t word = word_at(code, at - back);
        bool is_branch = (word & 0x1c000000) == 0x14000000;
        bool is_store = (word & 0x0a400000) == 0x08000000;
        *number = word >> 5 & 0xffff;
        if (is_branch)
            return false;
        if ((word & 31) == NUMBER_REGISTER && !is_store)
            return (word & 0x7fe00000) == 0x52800000; /* movz */
    }
    return false;
}

static bool next_system_call(const uint8_t *code, size_t size, size_t *at, uint32_t *number)
{
    for (*at = (*at + 3) & ~(size_t)3; *at + 4 <= size; *at += 4)
        if (word_at(code, *at) == 0xd4000001 && number_before(code, *at, number))
            return true;
    return false;
}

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
    for (size_t at = 0; at < JUMP_MAX_LENGTH; at += 4) {
        uint32_t word = word_at(code, at);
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

static const struct system_call system_calls[] = {
    {222, "mmap"},
    {215, "munmap"},
    {214, "brk"},
    {216, "mremap"},
    {233, "madvise"},
    {196, "shmat"},
    {197, "shmdt"},
    {45, "truncate"},
    {46, "ftruncate"},
    {47, "fallocate"},
    {440, "process_madvise"},
    {234, "remap_file_pages"},
    {226, "mprotect"},
    {0, NULL},
};

const struct cpu cpu_aarch64 = {
    .machine = EM_AARCH64,
    .name = "aarch64",
    .triplet = "aarch64-linux-gnu",
    .cache_flags = 0x0a03,
    .relocations = {{R_AARCH64_JUMP_SLOT, "R_AARCH64_JUMP_SLOT"},
                    {R_AARCH64_GLOB_DAT, "R_AARCH64_GLOB_DAT"},
                    {R_AARCH64_ABS64, "R_AARCH64_ABS64"},
                    {R_AARCH64_IRELATIVE, "R_AARCH64_IRELATIVE"}},
    .system_calls = system_calls,
    .next_system_call = next_system_call,
    .decode_jump = decode_jump,
};
