/* Finding system calls, and the padding near them, in x86-64 code. */
#include "decoder/x86_64.h"
#include "encoding.h"
#include "patcher/arch/site.h"

#define SYSCALL "\x0f\x05"

/* In syscall(), the five bytes before the instruction fetch its last argument. */
#define LOAD_SIXTH "\x4c\x8b\x4c\x24\x08" /* mov 8(%rsp), %r9 */

enum { RAX = 0, REGISTERS = 16, LONGEST = 15, MOV_IMMEDIATE = 0xc7 };

/* What we need to know of one instruction. */
struct step {
    const uint8_t *at, *next;
    const uint8_t *target; /* of a direct jump, taken or not */
    bool ends;             /* it never goes on to the next */
    bool calls, filler;
    int to, from;  /* the registers of a move, or -1 */
    long constant; /* that is moved, if `from` is -1 */
};

static void read_move(struct step *step, const uint8_t *op, unsigned rex)
{
    int low = (op[1] & 7) | (int)(rex & 1) << 3, high = (op[1] >> 3 & 7) | (int)(rex & 4) << 1;
    bool registers = op[1] >= 0xc0;
    if ((*op & 0xf8) == MOV_EAX && step->next == op + 5) {
        step->to = (*op & 7) | (int)(rex & 1) << 3;
        step->constant = read32(op + 1);
    } else if (*op == MOV_IMMEDIATE && registers && step->next == op + 6) {
        step->to = low;
        step->constant = read32(op + 2);
    } else if (*op == 0x31 && registers && low == high) { /* xor, which gives 0 */
        step->to = low;
    } else if (*op == 0x89 && registers) {
        step->to = low;
        step->from = high;
    }
}

/* Moves on to the next instruction. Returns false at `end`, and for one that is not known. */
static bool advance(const struct original *code, struct step *step, const uint8_t *end)
{
    const uint8_t *op = step->next;
    uint8_t last[2 * LONGEST] = {0}; /* the decoder may read ahead, and the segment may end here */
    size_t left = op < end ? (size_t)(code->end - op) : 0;
    size_t length = left ? x86_64_length(left < LONGEST ? memcpy(last, op, left) : op) : 0;
    if (!length || length > left)
        return false;
    *step = (struct step){.at = op, .next = op + length, .to = -1, .from = -1};
    while (*op == 0x66 || *op == 0x2e || *op == 0x3e || *op == 0xf2 || *op == 0xf3)
        op++;
    unsigned rex = (*op & 0xf0) == 0x40 ? *op++ : 0;
    unsigned second = op + 1 < step->next ? op[1] : 0, group = *op == 0xff ? second >> 3 & 7 : 0;
    if (*op == SHORT_JUMP || (*op & 0xf0) == 0x70)
        step->target = step->next + (int8_t)second;
    else if (*op == JUMP || (*op == 0x0f && (second & 0xf0) == 0x80))
        step->target = step->next + read32(step->next - 4);
    step->ends = *op == RETURN || *op == JUMP || *op == SHORT_JUMP || group == 4;
    step->calls = *op == CALL || group == 2;
    step->filler = (*op == 0x90 && !rex) || *op == 0xcc || (*op == 0x0f && second == 0x1f);
    if (op + 1 < step->next)
        read_move(step, op, rex);
    return true;
}

static bool is_jumped_to(const struct original *code, const struct function *function,
                         const uint8_t *first, const uint8_t *last)
{
    struct step step = {.next = function->start};
    while (advance(code, &step, function->end))
        if (step.target >= first && step.target <= last)
            return true;
    return step.next < function->end;
}

/* Most functions with a system call have no wanted number anywhere in their bytes. */
static bool may_be_wanted(const struct search *search, const struct function *function)
{
    for (const uint8_t *at = function->start; at + SITE_BYTES < function->end; at++) {
        bool moves = (*at & 0xf8) == MOV_EAX || (at > function->start && at[-1] == MOV_IMMEDIATE);
        if (moves ? numbers_hold(search->wanted, read32(at + 1))
                  : starts_with(at, LOAD_SIXTH SYSCALL))
            return true;
    }
    return false;
}

/* Fills in, for each register, a wanted number that the function loads into it, or -1. */
static void find_loads(const struct search *search, const struct function *function, long *loads)
{
    memset(loads, -1, REGISTERS * sizeof *loads);
    for (struct step step = {.next = function->start}; advance(search->code, &step, function->end);)
        if (step.to >= 0 && step.from < 0 && numbers_hold(search->wanted, step.constant))
            loads[step.to] = step.constant;
}

const uint8_t *arch_search_function(struct search *search, const struct function *function)
{
    if (!may_be_wanted(search, function))
        return function->end;
    const struct original *code = search->code;
    long loads[REGISTERS];
    find_loads(search, function, loads);
    /* `load` last set %rax, if nothing but conditional jumps has come since. */
    struct step step = {.next = function->start}, load = {0};
    for (const uint8_t *before = NULL; advance(code, &step, function->end); before = step.at) {
        bool is_call = starts_with(step.at, SYSCALL);
        if (is_call) {
            struct found_call found = {function->start, step.at, NULL, -1};
            bool general = before && starts_with(before, LOAD_SIXTH SYSCALL);
            if (general)
                found.number = SITE_ANY;
            else if (load.at && load.from >= 0)
                found.number = loads[load.from];
            else if (load.at && numbers_hold(search->wanted, load.constant))
                found.number = load.constant;
            if (found.number < 0 && loads[RAX] >= 0 &&
                (!load.at || is_jumped_to(code, function, load.next, step.at)))
                found.number = loads[RAX];
            if (found.number >= 0 && before && (general || *before == MOV_EAX) &&
                !is_jumped_to(code, function, step.at, step.at))
                found.replaceable = before;
            if (found.number >= 0)
                search->found(search, &found);
        }
        if (step.to == RAX)
            load = step;
        else if (is_call || step.ends || step.calls)
            load.at = NULL;
    }
    return step.next;
}

const uint8_t *arch_next_call(const struct original *code, const uint8_t *from)
{
    /* The instruction's second byte is the rarer one. */
    for (const uint8_t *last = from + 1; last < code->end; last++) {
        if (!(last = memchr(last, SYSCALL[1], (size_t)(code->end - last))))
            break;
        if (last[-1] == SYSCALL[0])
            return last - 1;
    }
    return NULL;
}

long arch_number_before(const struct original *code, const uint8_t *call)
{
    return call - code->start >= 5 && call[-5] == MOV_EAX ? read32(call - 4) : -1;
}

/* Padding is filler that follows the end of a path, and that no jump leads into. */
static const uint8_t *padding_in(const struct original *code, const struct function *function,
                                 const uint8_t *low, const uint8_t *high)
{
    const uint8_t *run = NULL;
    for (struct step step = {.next = function->start}; advance(code, &step, function->next);) {
        if (!step.filler) {
            if (step.at > high || step.at >= function->end)
                break;
            run = step.ends || (step.calls && step.next == function->end) ? step.next : NULL;
            continue;
        }
        const uint8_t *at = run > low ? run : low;
        if (run && at <= high && at + SITE_BYTES <= step.next && step.next <= function->next &&
            !is_jumped_to(code, function, run, step.next - 1))
            return at;
    }
    return NULL;
}

const uint8_t *arch_next_padding(const struct original *code, const uint8_t *call,
                                 const uint8_t *from)
{
    const uint8_t *low = call + CALL_BYTES + INT8_MIN, *high = call + CALL_BYTES + INT8_MAX;
    const uint8_t *padding = NULL;
    low = from > low ? from : low;
    struct function function;
    for (const uint8_t *at = low; !padding && at <= high && at < code->end &&
                                  original_function(code, at, &function) && function.next > at;
         at = function.next)
        padding = padding_in(code, &function, low, high);
    return padding;
}
