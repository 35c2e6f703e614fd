/* Classic BPF jumps only forwards, so one pass in order sees every way into an instruction before
 * the instruction itself. Where ways meet, a register stays known only if they agree on it. */
#include "audit/attach/filter.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"

#define UNKNOWN UINT64_MAX

enum { RET_USER_NOTIF = 0x7fc00000 };
enum { A = BPF_MEMWORDS, X, REGISTERS };

struct state {
    bool reached;
    uint64_t registers[REGISTERS]; /* each has 32 bits, or is UNKNOWN */
};

struct run {
    struct state *states; /* before each instruction */
    size_t length;
    uint32_t words[sizeof(struct seccomp_data) / sizeof(uint32_t)];
    unsigned known, fate;
};

static void go_to(struct run *run, uint64_t index, const struct state *from)
{
    if (index >= run->length) {
        run->fate = FATE_EITHER; /* the kernel accepts no such filter */
        return;
    }
    struct state *to = &run->states[index];
    if (!to->reached)
        *to = *from;
    for (size_t i = 0; i < REGISTERS; i++)
        if (to->registers[i] != from->registers[i])
            to->registers[i] = UNKNOWN;
}

static uint64_t load(const struct run *run, const struct state *state, struct sock_filter op)
{
    size_t word = op.k / sizeof *run->words;
    switch (BPF_MODE(op.code)) {
    case BPF_IMM:
        return op.k;
    case BPF_MEM:
        return state->registers[op.k % BPF_MEMWORDS];
    case BPF_ABS:
        return word < COUNT(run->words) && run->known >> word & 1 ? run->words[word] : UNKNOWN;
    default:
        return UNKNOWN;
    }
}

/* Only what filters are seen to use. */
static uint64_t compute(unsigned operation, uint64_t a, uint64_t b)
{
    if (a == UNKNOWN || b == UNKNOWN)
        return UNKNOWN;
    return operation == BPF_AND   ? a & b
           : operation == BPF_OR  ? a | b
           : operation == BPF_ADD ? (uint32_t)(a + b)
           : operation == BPF_SUB ? (uint32_t)(a - b)
                                  : UNKNOWN;
}

static uint64_t compare(unsigned operation, uint64_t a, uint64_t b)
{
    if (a == UNKNOWN || b == UNKNOWN)
        return UNKNOWN;
    return operation == BPF_JEQ   ? a == b
           : operation == BPF_JGT ? a > b
           : operation == BPF_JGE ? a >= b
                                  : (a & b) != 0;
}

static enum fate fate_of(uint64_t result)
{
    static const uint32_t survived[] = {SECCOMP_RET_ALLOW, SECCOMP_RET_LOG, SECCOMP_RET_TRACE,
                                        RET_USER_NOTIF, SECCOMP_RET_ERRNO};
    for (size_t i = 0; i < COUNT(survived); i++)
        if ((result & SECCOMP_RET_ACTION_FULL) == survived[i])
            return FATE_SURVIVES;
    return result == UNKNOWN ? FATE_EITHER : FATE_DIES;
}

static void execute(struct run *run, size_t index, struct sock_filter op)
{
    struct state state = run->states[index];
    uint64_t *r = state.registers, operand = BPF_SRC(op.code) == BPF_X ? r[X] : op.k;
    uint64_t next = index + 1, taken;
    switch (BPF_CLASS(op.code)) {
    case BPF_LD:
    case BPF_LDX:
        r[BPF_CLASS(op.code) == BPF_LD ? A : X] = load(run, &state, op);
        break;
    case BPF_ST:
    case BPF_STX:
        r[op.k % BPF_MEMWORDS] = r[BPF_CLASS(op.code) == BPF_ST ? A : X];
        break;
    case BPF_ALU:
        r[A] = compute(BPF_OP(op.code), r[A], operand);
        break;
    case BPF_MISC:
        r[A] = r[X] = r[BPF_MISCOP(op.code) == BPF_TAX ? A : X];
        break;
    case BPF_JMP:
        if (BPF_OP(op.code) == BPF_JA) {
            next += op.k;
            break;
        }
        taken = compare(BPF_OP(op.code), r[A], operand);
        if (taken == UNKNOWN)
            go_to(run, next + op.jf, &state);
        next += taken ? op.jt : op.jf;
        break;
    default:
        run->fate |= fate_of(BPF_RVAL(op.code) == BPF_A ? r[A] : op.k);
        return;
    }
    go_to(run, next, &state);
}

enum fate filter_fate(const struct sock_filter *code, size_t length,
                      const struct seccomp_data *call, unsigned known)
{
    struct run run = {allocate(length + 1, sizeof *run.states), length, .known = known};
    memcpy(run.words, call, sizeof run.words);
    go_to(&run, 0, &(struct state){.reached = true});
    for (size_t i = 0; i < length; i++)
        if (run.states[i].reached)
            execute(&run, i, code[i]);
    free(run.states);
    return run.fate;
}
