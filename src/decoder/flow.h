/* A function's instructions and the jumps between them, for tracing a register backwards. */
#ifndef DECODER_FLOW_H
#define DECODER_FLOW_H

#include "decoder/step.h"

struct flow {
    const struct instruction_set *cpu;
    struct flow_node *nodes; /* by address */
    size_t count, capacity;
    bool dispatches; /* some jump's target is computed, so it may be any instruction */
    bool listed;     /* in the unwind table */
    bool whole;      /* every instruction was decoded */
    bool failed;     /* memory ran out */
};

/* Decodes the instructions from `start` to `end`, and any function that they jump to and that jumps
 * back, since a compiler moves a function's unlikely parts away from it. */
void flow_open(struct flow *flow, const struct instruction_set *cpu, const struct code *code,
               const uint8_t *start, const uint8_t *end);
void flow_close(struct flow *flow);

/* The instruction that starts at an address, or NULL. */
const struct step *flow_step_at(const struct flow *flow, const uint8_t *address);

/* Whether a direct jump leads to that instruction. */
bool flow_is_label(const struct step *step);

/* The instruction that runs on into this one, or NULL. */
const struct step *flow_before(const struct flow *flow, const struct step *step);

/* What the number's register may hold at a system call. */
struct origin {
    long number;  /* a wanted constant, or -1 */
    bool others;  /* another constant */
    bool unknown; /* a value that could not be traced */
    bool moved;   /* some instruction copies or loads it, as one does before any real call */
};
struct origin flow_trace(struct flow *flow, const struct step *call, const struct numbers *wanted);

#endif
