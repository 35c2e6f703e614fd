/* What each aarch64 instruction means to the search. */
#include "decoder/aarch64.h"
#include "decoder/step.h"

#define SVC 0xd4000001U

enum { WORD = 4, ZERO_REGISTER = 31 };

static uint32_t register_at(uint32_t word, unsigned low)
{
    return 1U << (word >> low & 31);
}

static bool loads_constant(uint32_t word)
{
    return (word & 0x7fe00000) == 0x52800000; /* movz, with no shift */
}

static void read_branch(uint32_t word, struct step *step)
{
    uint64_t words = 0;
    if ((word & 0xfc000000) == 0x14000000) /* b */
        words = signed_field(word, 0, 26);
    else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
        words = signed_field(word, 5, 19); /* b.cond, cbz and cbnz */
    else if ((word & 0x7e000000) == 0x36000000)
        words = signed_field(word, 5, 14); /* tbz and tbnz */
    bool by_register = (word & 0xfe000000) == 0xd6000000;
    unsigned kind = word >> 21 & 3; /* br, blr or ret */
    step->target = words ? (uintptr_t)step->at + words * WORD : 0;
    if ((word & 0xfc000000) == 0x94000000) /* bl */
        step->callee = (uintptr_t)step->at + signed_field(word, 0, 26) * WORD;
    step->calls = step->callee || (by_register && kind == 1);
    step->dispatches = by_register && kind == 0;
    step->ends = (word & 0xfc000000) == 0x14000000 || (by_register && !step->calls);
    step->is_system_call = word == SVC;
    step->is_filler = word == 0xd503201f;
    if (step->calls || step->is_system_call)
        step->written = 1;
    else if ((word & 0xffe00000) == 0xd5200000) /* mrs */
        step->written = register_at(word, 0);
}

static uint32_t written_by_transfer(uint32_t word)
{
    bool vector = word >> 26 & 1, loads = word >> 22 & 1;
    if (vector)
        return 0;
    if ((word & 0x3a000000) == 0x28000000) /* of a pair */
        return loads ? register_at(word, 0) | register_at(word, 10) : 0;
    if ((word & 0x3f000000) == 0x08000000) /* exclusive, ordered, or compare and swap */
        return register_at(word, 16) | (loads ? register_at(word, 0) | register_at(word, 10) : 0);
    bool atomic = (word & 0x3b200c00) == 0x38200000;
    return (word & 0x38c00000) == 0x38000000 && !atomic ? 0 : register_at(word, 0);
}

static void read_arithmetic(uint32_t word, struct step *step)
{
    step->written = register_at(word, 0);
    if (loads_constant(word))
        step->constant = word >> 5 & 0xffff;
    else if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
        step->from = register_at(word, 16);
    else if ((word & 0xfffffc00) == 0x93407c00) /* sxtw */
        step->from = register_at(word, 5);
    else if ((word & 0x7fe00c00) == 0x1a800000) /* csel */
        step->from = register_at(word, 5) | register_at(word, 16);
    else
        return;
    step->from &= ~(1U << ZERO_REGISTER);
    step->to = (int8_t)(word & 31);
}

static size_t length(const uint8_t *at, const uint8_t *end)
{
    return end - at >= WORD ? WORD : 0;
}

static bool decode(const uint8_t *at, const uint8_t *end, struct step *step)
{
    if (!length(at, end))
        return false;
    uint32_t word = word_at(at);
    *step = (struct step){.at = at, .next = at + WORD, .to = NO_REGISTER};
    if ((word & 0x1c000000) == 0x14000000) {
        read_branch(word, step);
    } else if ((word & 0x0a000000) == 0x08000000) {
        step->written = written_by_transfer(word);
        step->loads = step->written;
    } else {
        read_arithmetic(word, step);
    }
    return true;
}

static const uint8_t *next_call(const uint8_t *from, const uint8_t *end)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    typedef uint64_t halves __attribute__((vector_size(16)));
    for (words block[4]; end - from >= (long)sizeof block; from += sizeof block) {
        memcpy(block, from, sizeof block);
        halves hits =
            (halves)((block[0] == SVC) | (block[1] == SVC) | (block[2] == SVC) | (block[3] == SVC));
        if (hits[0] | hits[1])
            break;
    }
    for (; length(from, end); from += WORD)
        if (word_at(from) == SVC)
            return from;
    return NULL;
}

static bool may_load(const uint8_t *at, const uint8_t *end, const struct numbers *numbers)
{
    for (; length(at, end); at += WORD)
        if (loads_constant(word_at(at)) && numbers_hold(numbers, word_at(at) >> 5 & 0xffff))
            return true;
    return false;
}

const struct instruction_set instructions_aarch64 = {
    .call_bytes = WORD,
    .jump_bytes = WORD,
    .alignment = WORD,
    .longest = WORD,
    .number_register = 8,
    .next_call = next_call,
    .decode = decode,
    .length = length,
    .may_load = may_load,
    .own_mark = 0xaa0803ff, /* mov xzr, x8 */
};
