#include "decoder/idioms.h"
#include "decoder/x86_64.h"

#include <string.h>

/* How far before a system call its number may be loaded. */
enum { SETUP_BYTES = 96, NO_REGISTER = -1 };

static int32_t read_int32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

struct instruction {
    size_t length;
    int written; /* the register that it may change */
    int copied;  /* the register that it copies there */
    bool loads;  /* `constant` goes there */
    uint32_t constant;
};

/* Knows only the moves and the arithmetic that set up a system call's arguments. Anything else
 * ends the search, which is what tells a real call from data that looks like one. */
static bool decode_setup(const uint8_t *code, struct instruction *found)
{
    unsigned rex = (code[0] & 0xf0) == 0x40 ? code[0] : 0;
    const uint8_t *rest = code + (rex != 0) + 1;
    unsigned opcode = rest[-1];
    int named = (rest[0] >> 3 & 7) | (rex & 4) << 1;
    int other = rest[0] >= 0xc0 ? (int)((rest[0] & 7) | (rex & 1) << 3) : NO_REGISTER;
    *found = (struct instruction){x86_64_length(code), other, NO_REGISTER, false, 0};
    int in_opcode = (int)((opcode & 7) | (rex & 1) << 3);
    if ((opcode & 0xf8) == 0xb8) {
        found->written = in_opcode;
    } else if ((opcode & 0xf0) == 0x50) { /* push and pop */
        found->written = opcode & 8 ? in_opcode : NO_REGISTER;
    } else if (opcode == 0x89) {
        found->copied = named;
    } else if (opcode == 0x8b || opcode == 0x8d || opcode == 0x63 ||
               (opcode < 0x40 && (opcode & 7) == 3)) {
        found->written = named;
        found->copied = opcode == 0x8b ? other : NO_REGISTER;
    } else if (opcode != 0xc7 && opcode != 0x81 && opcode != 0x83 && opcode != 0xc1 &&
               !(opcode < 0x40 && (opcode & 7) == 1)) {
        return false;
    }
    found->loads = (opcode & 0xf8) == 0xb8 || opcode == 0xc7;
    if (found->loads)
        found->constant = (uint32_t)read_int32(opcode == 0xc7 ? code + found->length - 4 : rest);
    return found->length != 0;
}

/* Whether the code from `at` runs straight to `end` and leaves a constant in %eax. */
static bool run_setup(const uint8_t *code, size_t at, size_t end, uint32_t *number)
{
    struct {
        bool known;
        uint32_t value;
    } registers[16] = {0};
    struct instruction step;
    for (; at < end && decode_setup(code + at, &step); at += step.length) {
        if (step.written == NO_REGISTER)
            continue;
        if (step.copied != NO_REGISTER) {
            registers[step.written] = registers[step.copied];
            continue;
        }
        registers[step.written].known = step.loads;
        registers[step.written].value = step.constant;
    }
    *number = registers[0].value;
    return at == end && registers[0].known;
}

static bool number_before(const uint8_t *code, size_t at, uint32_t *number)
{
    /* A copy, so that decoding may read past the end. */
    uint8_t setup[SETUP_BYTES + 16] = {0};
    size_t length = at < SETUP_BYTES ? at : SETUP_BYTES;
    memcpy(setup, code + at - length, length);
    /* A byte that looks like a prefix may be the end of the instruction before, or a true prefix
     * that makes %eax into %r8d. Only the second is common. */
    for (size_t start = length; start-- > 0;)
        if (!(start && setup[start - 1] == 0x41) && run_setup(setup, start, length, number))
            return true;
    return false;
}

/* The next 0f 05, or `size`. This reads every byte of every file, so it compares 16 at a time. */
static size_t find_opcode(const uint8_t *code, size_t size, size_t at)
{
    typedef uint8_t bytes __attribute__((vector_size(16)));
    typedef uint64_t halves __attribute__((vector_size(16)));
    for (bytes first, second; at + sizeof first < size; at += sizeof first) {
        memcpy(&first, code + at, sizeof first);
        memcpy(&second, code + at + 1, sizeof second);
        halves hits = (halves)((first == 0x0f) & (second == 0x05));
        if (hits[0] | hits[1])
            break;
    }
    for (; at + 1 < size; at++)
        if (code[at] == 0x0f && code[at + 1] == 0x05)
            return at;
    return size;
}

static bool next_system_call(const uint8_t *code, size_t size, size_t *at, uint32_t *number)
{
    for (; (*at = find_opcode(code, size, *at)) < size; ++*at)
        if (number_before(code, *at, number))
            return true;
    return false;
}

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

const struct idioms idioms_x86_64 = {1, next_system_call, decode_jump, decode_trap, decode_getter};
