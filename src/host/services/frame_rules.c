/* Runs a function's call frame instructions (DWARF 5, section 6.4) for the three registers that a
 * walk needs. Notes of where aarch64 signs a return address are passed over, since the walk strips
 * every one. */
#include "host/services/frame_rules.h"

#include "base/sys.h"
#include "host/services/eh_frame.h"
#include "host/services/frame_cpu.h"

/* A rule_base and an offset. With RULE_CONSTANT it is the offset alone. */
struct value {
    unsigned from;
    uint64_t offset;
};

enum { RULE_CONSTANT = RULE_LINK + 1, MAX_REMEMBERED = 8, MAX_OPERANDS = 4 };

/* The caller's registers. DWARF calls its sp the canonical frame address. */
struct row {
    struct value sp, pc, fp;
};

struct machine {
    const struct frame_entry *entry;
    uintptr_t location, address; /* that the instructions have reached, and that is wanted */
    struct row row, initial, remembered[MAX_REMEMBERED];
    unsigned depth;
    struct value ignored;
};

static struct value in_register(uint64_t number, uint64_t offset)
{
    return (struct value){number == DWARF_SP              ? RULE_SP
                          : number == DWARF_FP            ? RULE_FP
                          : (int64_t)number == DWARF_LINK ? RULE_LINK
                                                          : RULE_NONE,
                          offset};
}

static struct value loaded(struct value address)
{
    bool possible = address.from && address.from < RULE_CONSTANT;
    return (struct value){possible ? address.from | RULE_LOAD : RULE_NONE, address.offset};
}

enum {
    OP_DEREF = 0x06,
    OP_AND = 0x1a,
    OP_PLUS = 0x22,
    OP_SHL = 0x24,
    OP_GE = 0x2a,
    OP_LITERAL = 0x30,
    OP_REGISTER = 0x70,
    OP_RUN = 32 /* of literals, and of registers */
};

static struct value combine(unsigned operation, struct value left, struct value right)
{
    uint64_t a = left.offset, b = right.offset;
    if (right.from != RULE_CONSTANT || left.from & RULE_LOAD)
        return (struct value){RULE_NONE};
    if (operation == OP_PLUS)
        return (struct value){left.from, a + b};
    bool known = operation == OP_AND || operation == OP_GE || operation == OP_SHL;
    return (struct value){known && left.from == RULE_CONSTANT ? RULE_CONSTANT : RULE_NONE,
                          operation == OP_AND  ? a & b
                          : operation == OP_GE ? (int64_t)a >= (int64_t)b
                                               : a << b % 64};
}

/* Knows the expressions that compilers write for a realigned stack, and linkers for a PLT. */
static struct value take_expression(const struct machine *machine, struct cursor *in)
{
    struct cursor code = take_block(in, take_unsigned(in));
    struct value stack[MAX_OPERANDS + 1] = {{RULE_NONE}}, *top = stack;
    while (cursor_has_more(&code) && top < stack + MAX_OPERANDS) {
        unsigned operation = (unsigned)take_fixed(&code, 1);
        if (operation - OP_LITERAL < OP_RUN) {
            *++top = (struct value){RULE_CONSTANT, operation - OP_LITERAL};
        } else if (operation == OP_REGISTER + DWARF_PC) {
            *++top = (struct value){RULE_CONSTANT, machine->address + (uint64_t)take_signed(&code)};
        } else if (operation - OP_REGISTER < OP_RUN) {
            *++top = in_register(operation - OP_REGISTER, (uint64_t)take_signed(&code));
        } else if (operation == OP_DEREF) {
            *top = loaded(*top);
        } else if (top > stack + 1) {
            top--;
            *top = combine(operation, top[0], top[1]);
        } else {
            break;
        }
        code.failed |= !top->from;
    }
    bool whole = !code.failed && code.at == code.end && top == stack + 1;
    return whole && top->from != RULE_CONSTANT ? *top : (struct value){RULE_NONE};
}

static struct value *column(struct machine *machine, struct row *row, uint64_t number)
{
    return number == machine->entry->return_register ? &row->pc
           : number == DWARF_FP                      ? &row->fp
                                                     : &machine->ignored;
}

enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_ARGS_SIZE = 0x2e,
    /* These three have an operand in their low bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND = 0x3f
};

/* Runs an instruction that says where the register `number` is. False for any other. */
static bool set_register(struct machine *machine, struct cursor *in, unsigned opcode,
                         uint64_t number)
{
    struct value *value = column(machine, &machine->row, number);
    uint64_t unit = machine->entry->data_unit;
    switch (opcode) {
    case CFA_OFFSET:
    case CFA_OFFSET_EXTENDED:
        *value = (struct value){RULE_CALLER_SP | RULE_LOAD, take_unsigned(in) * unit};
        return true;
    case CFA_OFFSET_EXTENDED_SF:
        *value = (struct value){RULE_CALLER_SP | RULE_LOAD, (uint64_t)take_signed(in) * unit};
        return true;
    case CFA_VAL_OFFSET:
        *value = (struct value){RULE_CALLER_SP, take_unsigned(in) * unit};
        return true;
    case CFA_VAL_OFFSET_SF:
        *value = (struct value){RULE_CALLER_SP, (uint64_t)take_signed(in) * unit};
        return true;
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        *value = *column(machine, &machine->initial, number);
        return true;
    case CFA_UNDEFINED:
        *value = (struct value){RULE_NONE};
        return true;
    case CFA_SAME_VALUE:
    case CFA_REGISTER:
        *value = in_register(opcode == CFA_REGISTER ? take_unsigned(in) : number, 0);
        return true;
    case CFA_EXPRESSION:
        *value = loaded(take_expression(machine, in));
        return true;
    case CFA_VAL_EXPRESSION:
        *value = take_expression(machine, in);
        return true;
    default:
        return false;
    }
}

static bool run_one(struct machine *machine, struct cursor *in)
{
    unsigned byte = (unsigned)take_fixed(in, 1), low = byte & CFA_OPERAND;
    unsigned opcode = byte > CFA_OPERAND ? byte - low : byte;
    const struct frame_entry *entry = machine->entry;
    struct value *sp = &machine->row.sp;
    switch (opcode) {
    case CFA_ARGS_SIZE:
        take_unsigned(in);
        return true;
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        return true;
    case CFA_ADVANCE_LOC:
        machine->location += low * entry->code_unit;
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        machine->location += take_fixed(in, 1U << (opcode - CFA_ADVANCE_LOC1)) * entry->code_unit;
        return true;
    case CFA_REMEMBER_STATE:
        if (machine->depth == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = machine->row;
        return true;
    case CFA_RESTORE_STATE:
        if (!machine->depth)
            return false;
        machine->row = machine->remembered[--machine->depth];
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
        *sp = in_register(take_unsigned(in), sp->offset);
        if (opcode != CFA_DEF_CFA_REGISTER)
            sp->offset = opcode == CFA_DEF_CFA ? take_unsigned(in)
                                               : (uint64_t)take_signed(in) * entry->data_unit;
        return true;
    case CFA_DEF_CFA_OFFSET:
        sp->offset = take_unsigned(in);
        return true;
    case CFA_DEF_CFA_OFFSET_SF:
        sp->offset = (uint64_t)take_signed(in) * entry->data_unit;
        return true;
    case CFA_DEF_CFA_EXPRESSION:
        *sp = take_expression(machine, in);
        return true;
    default:
        return set_register(machine, in, opcode, byte > CFA_OPERAND ? low : take_unsigned(in));
    }
}

static bool run(struct machine *machine, struct cursor in)
{
    while (cursor_has_more(&in) && machine->location <= machine->address)
        if (!run_one(machine, &in))
            return false;
    return !in.failed;
}

/* Gives a rule_base and an offset. Where it can, it puts `sp` in the place of RULE_CALLER_SP. */
static uint8_t pack(struct value value, struct value sp, int32_t *offset)
{
    if ((value.from & ~RULE_LOAD) == RULE_CALLER_SP && !(sp.from & RULE_LOAD))
        value = (struct value){sp.from | (value.from & RULE_LOAD), sp.offset + value.offset};
    *offset = (int32_t)value.offset;
    return *offset == (int64_t)value.offset ? (uint8_t)value.from : RULE_NONE;
}

static bool is_in_frame(const struct frame_rule *rule, uint8_t from, int32_t offset)
{
    return from == (rule->sp_from | RULE_LOAD) && offset >= 0 && offset % 8 == 0 &&
           offset < rule->sp_offset;
}

static uint8_t shape_of(const struct frame_rule *rule)
{
    bool same_fp = rule->fp_from == RULE_FP && !rule->fp_offset;
    if (rule->sp_offset % 8 || !is_in_frame(rule, rule->pc_from, rule->pc_offset) ||
        !(same_fp || is_in_frame(rule, rule->fp_from, rule->fp_offset)))
        return SHAPE_OTHER;
    return rule->sp_from == RULE_SP   ? SHAPE_BY_SP
           : rule->sp_from == RULE_FP ? SHAPE_BY_FP
                                      : SHAPE_OTHER;
}

static struct frame_rule interpret(const struct frame_entry *entry, uintptr_t address)
{
    struct machine machine = {
        .entry = entry,
        .location = entry->start,
        .address = address,
        .row = {.pc = in_register(entry->return_register, 0), .fp = {RULE_FP}}};
    struct frame_rule rule = {0};
    bool known = run(&machine, entry->common);
    machine.initial = machine.row;
    if (!known || !run(&machine, entry->own))
        return rule;
    const struct row *row = &machine.row;
    if ((rule.sp_from = pack(row->sp, row->sp, &rule.sp_offset)))
        rule.pc_from = pack(row->pc, row->sp, &rule.pc_offset);
    rule.fp_from = pack(row->fp, row->sp, &rule.fp_offset);
    rule.shape = shape_of(&rule);
    return rule;
}

static bool returns_from_signal(uintptr_t pc)
{
    struct cursor code = {.at = pc, .end = UINTPTR_MAX};
    for (size_t i = 0; i < sizeof SIGNAL_RETURN - 1; i++)
        if (take_fixed(&code, 1) != (uint8_t)SIGNAL_RETURN[i])
            return false;
    return true;
}

struct frame_rule frame_rule_at(uintptr_t address, uintptr_t entry)
{
    enum { AT_SP = RULE_SP | RULE_LOAD, AT_FP = RULE_FP | RULE_LOAD };
    struct frame_entry found;
    bool described = entry && eh_frame_read(entry, &found) && address - found.start < found.length;
    if ((!described || found.is_signal_frame) && returns_from_signal(address + 1))
        return (struct frame_rule){SAVED_SP, SAVED_PC, SAVED_FP, AT_SP, AT_SP, AT_SP, SHAPE_SIGNAL};
    return described ? interpret(&found, address)
                     : (struct frame_rule){16, 8, 0, RULE_FP, AT_FP, AT_FP, SHAPE_GUESSED};
}
