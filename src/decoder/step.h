/* What the search needs to know of each CPU's instructions. */
#ifndef DECODER_STEP_H
#define DECODER_STEP_H

#include "decoder/search.h"

enum { NO_REGISTER = -1 };

/* One instruction. */
struct step {
    const uint8_t *at, *next;
    uintptr_t target; /* of a direct jump, taken or not; else 0 */
    uintptr_t callee; /* of a direct call; else 0 */
    uint32_t written; /* a bit for each register that it may change */
    /* If `to` is a register, it gets one of the registers in `from`, or if none `constant`. */
    uint32_t from, constant;
    int8_t to;
    bool loads;      /* it reads memory into a register, and does nothing else */
    bool ends;       /* it never goes on to the next */
    bool dispatches; /* it jumps to a computed address */
    bool calls, is_system_call, is_filler;
    bool movable; /* it does the same at any address */
};

struct instruction_set {
    size_t call_bytes, jump_bytes; /* of a system call instruction, and of a jump to a stub */
    size_t hop_reach;              /* of a jump as short as the call, either way; 0 if not needed */
    size_t alignment, longest;     /* of any instruction */
    int number_register;

    /* The next bytes before `end` that look like a system call instruction, or NULL. */
    const uint8_t *(*next_call)(const uint8_t *from, const uint8_t *end);
    /* False for an instruction that is not known, or that does not end by `end`. */
    bool (*decode)(const uint8_t *at, const uint8_t *end, struct step *step);
    /* The same, but faster: only its length, or 0. */
    size_t (*length)(const uint8_t *at, const uint8_t *end);
    /* False if no instruction there can load one of the numbers. It decodes nothing. */
    bool (*may_load)(const uint8_t *start, const uint8_t *end, const struct numbers *numbers);
    /* The four bytes that follow each system call instruction of reltap's own. */
    uint32_t own_mark;
};

#endif
