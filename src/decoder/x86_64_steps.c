/* What each x86-64 instruction means to the search. */
#include "decoder/step.h"
#include "decoder/x86_64.h"

enum { RAX = 1 << 0, RCX = 1 << 1, RDX = 1 << 2, RBX = 1 << 3, RSI = 1 << 6, RDI = 1 << 7 };
enum { R11 = 1 << 11, PUSH_BYTE = 0x6a, POP = 0x58, MOVE_CONSTANT = 0xb8 };

/* The general registers that each opcode writes:
 *   .  none           r  ModRM's reg       m  ModRM's r/m     x  both of those
 *   a  %rax           d  %rdx              o  the one in the opcode, and for xchg %rax
 *   s  those of a string instruction       g  it depends on ModRM's reg
 *   *  r/m, and %rax to %rbx */
static const char one_byte[] = "mmrraa..mmrraa.."
                               "mmrraa..mmrraa.."
                               "mmrraa..mmrraa.."
                               "mmrraa.........."
                               "................"
                               "........oooooooo"
                               "...r.....r.rssss"
                               "................"
                               "gg.g..xxmmrrmr.m"
                               "oooooooo.d.....a"
                               "aa..ssss..ssssss"
                               "oooooooooooooooo"
                               "mm....mm.....a.."
                               "mmmm...a.......a"
                               "sss.aa......aa.."
                               "......gg......gg";
static const char two_byte[] = "m*rr............"
                               "................"
                               "mm..........rr.."
                               ".***............"
                               "rrrrrrrrrrrrrrrr"
                               "r..............."
                               "................"
                               "........rr....m."
                               "................"
                               "mmmxmmmmmmmmmmmm"
                               "..*.mm.....mmmmr"
                               "**.m..rrr.mmrrrr"
                               "xx...r.*oooooooo"
                               ".......r........"
                               "................"
                               "................";

static int reg_of(const struct x86_64_parts *parts)
{
    return (parts->modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
}

static int low_register(const struct x86_64_parts *parts, unsigned byte)
{
    return (int)(byte & 7) | (parts->rex & REX_B ? 8 : 0);
}

/* As a bit, or 0 if it is memory. */
static uint32_t rm_of(const struct x86_64_parts *parts)
{
    return parts->modrm >= 0xc0 ? 1U << low_register(parts, parts->modrm) : 0;
}

static uint32_t written_by_group(const struct x86_64_parts *parts)
{
    unsigned member = parts->modrm >> 3 & 7;
    if (parts->opcode < 0xf6)
        return member == 7 ? 0 : rm_of(parts); /* cmp */
    if (parts->opcode >= 0xfe)
        return member < 2 ? rm_of(parts) : 0; /* inc and dec */
    return member < 2 ? 0 : member < 4 ? rm_of(parts) : RAX | RDX;
}

static uint32_t written_by(const struct x86_64_parts *parts)
{
    uint32_t reg = 1U << reg_of(parts), rm = rm_of(parts), opcode = parts->opcode;
    if (parts->map > 3 || (parts->map > 1 && opcode >= 0xe0))
        return reg | rm | 1U << parts->vvvv;
    if (parts->map > 1) /* of the vector instructions, those that extract or compare strings */
        return parts->map == 3 ? ((opcode & 0xfc) == 0x14   ? rm
                                  : (opcode & 0xfc) == 0x60 ? RCX
                                                            : 0)
                               : 0;
    switch ((parts->map ? two_byte : one_byte)[opcode]) {
    case 'r':
        return reg;
    case 'm':
        return rm;
    case 'x':
        return reg | rm;
    case 'a':
        return RAX;
    case 'd':
        return RDX;
    case 'o':
        return 1U << low_register(parts, opcode) | ((opcode & 0xf8) == 0x90 ? RAX : 0);
    case 's':
        return RCX | RSI | RDI | ((opcode & 0xfe) == 0xac ? RAX : 0);
    case 'g':
        return written_by_group(parts);
    case '*':
        return rm | RAX | RCX | RDX | RBX;
    default:
        return 0;
    }
}

static void read_move(const struct x86_64_parts *parts, struct step *step)
{
    unsigned opcode = parts->map << 8 | parts->opcode;
    int reg = reg_of(parts), rm = low_register(parts, parts->modrm), to = NO_REGISTER;
    if ((opcode & ~7U) == MOVE_CONSTANT) {
        to = low_register(parts, opcode);
        step->constant = (uint32_t)read_int32(step->next - (parts->rex & REX_W ? 8 : 4));
    } else if (!rm_of(parts)) {
        step->loads = opcode == 0x8b || opcode == 0x63;
        return;
    } else if (opcode == 0xc7) {
        to = rm;
        step->constant = (uint32_t)read_int32(step->next - 4);
    } else if ((opcode == 0x31 || opcode == 0x33) && reg == rm) { /* xor, which gives 0 */
        to = rm;
    } else if (opcode == 0x89) {
        to = rm;
        step->from = 1U << reg;
    } else if (opcode == 0x8b || opcode == 0x63 ||
               (opcode & ~15U) == 0x140) { /* the last is cmov */
        to = reg;
        step->from = 1U << rm | (parts->map ? 1U << reg : 0);
    }
    step->to = (int8_t)to;
}

static void read_control(const struct x86_64_parts *parts, struct step *step)
{
    unsigned opcode = parts->map << 8 | parts->opcode;
    unsigned member = opcode == 0xff ? parts->modrm >> 3 & 7 : 0;
    bool begins_transaction = opcode == 0xc7 && parts->modrm == 0xf8 && !parts->narrow;
    if (opcode == 0xeb || (opcode & ~15U) == 0x70 || (opcode & ~3U) == 0xe0)
        step->target = (uintptr_t)step->next + (uintptr_t)(int8_t)step->next[-1];
    else if (opcode == 0xe9 || (opcode & ~15U) == 0x180 || begins_transaction)
        step->target = (uintptr_t)step->next + (uintptr_t)read_int32(step->next - 4);
    else if (opcode == 0xe8)
        step->callee = (uintptr_t)step->next + (uintptr_t)read_int32(step->next - 4);
    bool by_address = parts->has_modrm && (parts->modrm & 0xc7) == 5; /* relative to %rip */
    step->dispatches = member == 4 && !by_address;
    step->ends = opcode == 0xc3 || opcode == 0xc2 || opcode == 0xe9 || opcode == 0xeb ||
                 opcode == 0x10b /* ud2 */ || member == 4;
    step->calls = opcode == 0xe8 || member == 2;
    step->is_system_call = opcode == 0x105;
    step->is_filler = (opcode == 0x90 && !parts->rex) || opcode == 0xcc || opcode == 0x11f;
    bool traps = (opcode & ~1U) == 0xcc || opcode == 0xf4, is_landing_pad = opcode == 0x11e;
    step->movable = !(step->target || step->ends || step->calls || step->is_system_call ||
                      by_address || traps || is_landing_pad);
    /* Code that reads another register after a call knows that the callee keeps it. */
    step->written = step->calls            ? RAX
                    : step->is_system_call ? RAX | RCX | R11
                    : step->is_filler      ? 0
                                           : written_by(parts);
}

static bool decode(const uint8_t *at, const uint8_t *end, struct step *step)
{
    struct x86_64_parts parts;
    size_t length = x86_64_decode(at, end, &parts);
    if (!length)
        return false;
    *step = (struct step){.at = at, .next = at + length, .to = NO_REGISTER};
    read_control(&parts, step);
    if (!parts.narrow)
        read_move(&parts, step);
    /* Compilers that save space load a small constant by pushing and popping it. */
    if (*at == PUSH_BYTE && step->next < end && (at[2] & 0xf8) == POP) {
        step->to = (int8_t)(*step->next++ & 7);
        step->constant = (uint32_t)(int8_t)at[1];
    }
    return true;
}

static size_t length(const uint8_t *at, const uint8_t *end)
{
    return x86_64_decode(at, end, &(struct x86_64_parts){0});
}

/* This reads every byte of every object, so it compares 64 at a time. */
static const uint8_t *next_call(const uint8_t *from, const uint8_t *end)
{
    typedef uint16_t pairs __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));
    enum { BLOCK = 4 * sizeof(pairs), CALL = 0x050f };
    for (; end - from > BLOCK; from += BLOCK) {
        const pairs *even = (const pairs *)from, *odd = (const pairs *)(from + 1);
        halves hits =
            (halves)((even[0] == CALL) | (odd[0] == CALL) | (even[1] == CALL) | (odd[1] == CALL) |
                     (even[2] == CALL) | (odd[2] == CALL) | (even[3] == CALL) | (odd[3] == CALL));
        if (hits[0] | hits[1])
            break;
    }
    for (; end - from > 1; from++)
        if (from[0] == 0x0f && from[1] == 0x05)
            return from;
    return NULL;
}

static bool may_load(const uint8_t *start, const uint8_t *end, const struct numbers *numbers)
{
    for (const uint8_t *at = start; end - at > 4; at++) {
        bool moves = (*at & 0xf8) == MOVE_CONSTANT || (at > start && at[-1] == 0xc7);
        if ((moves && numbers_hold(numbers, (uint32_t)read_int32(at + 1))) ||
            (*at == PUSH_BYTE && numbers_hold(numbers, at[1])))
            return true;
    }
    return false;
}

const struct instruction_set instructions_x86_64 = {
    .call_bytes = 2,
    .jump_bytes = 5,
    .hop_reach = 128,
    .alignment = 1,
    .longest = X86_64_LONGEST,
    .number_register = 0,
    .next_call = next_call,
    .decode = decode,
    .length = length,
    .may_load = may_load,
    .own_mark = 0x72401f0f, /* nopl 0x72(%rax) */
};
