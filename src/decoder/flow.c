#include "decoder/flow.h"

#include <stdlib.h>

struct flow_node {
    struct step step;
    struct flow_node *first_jump, *next_jump; /* to this one, and to the same one as this */
    bool is_entry;                            /* it is the first of a function, or of a part */
    bool is_padding;
    uint32_t asked, traced; /* the registers whose value before this instruction matters */
};

static struct flow_node *node_of(const struct step *step)
{
    return (struct flow_node *)step;
}

/* Returns whether it reached `end`. */
static bool add_part(struct flow *flow, const uint8_t *start, const uint8_t *end)
{
    struct step step = {.next = start};
    while (step.next < end && flow->cpu->decode(step.next, end, &step)) {
        if (flow->count == flow->capacity) {
            size_t capacity = 2 * flow->capacity + 64;
            struct flow_node *nodes = realloc(flow->nodes, capacity * sizeof *nodes);
            flow->failed |= !nodes;
            if (!nodes)
                return false;
            flow->nodes = nodes;
            flow->capacity = capacity;
        }
        flow->nodes[flow->count++] = (struct flow_node){step, .is_entry = step.at == start};
    }
    return step.next == end;
}

static bool is_within(uintptr_t address, const uint8_t *start, const uint8_t *end)
{
    return address >= (uintptr_t)start && address < (uintptr_t)end;
}

static void add_distant_parts(struct flow *flow, const struct code *code, const uint8_t *start,
                              const uint8_t *end)
{
    enum { MOST_TRIED = 64 };
    const uint8_t *tried[MOST_TRIED];
    size_t count = 0;
    for (size_t i = 0, own = flow->count; i < own; i++) {
        uintptr_t target = flow->nodes[i].step.target;
        if (is_within(target, start, end) || !is_within(target, code->start, code->end))
            continue;
        struct function part = code_function(code, (const uint8_t *)target);
        bool is_new = target < (uintptr_t)part.end && (part.end <= start || part.start >= end);
        for (size_t j = 0; j < count; j++)
            is_new &= tried[j] != part.start;
        flow->whole &= !is_new || count < MOST_TRIED;
        if (!is_new || count == MOST_TRIED)
            continue;
        tried[count++] = part.start;
        size_t first = flow->count;
        add_part(flow, part.start, part.end);
        bool returns = false;
        for (size_t j = first; j < flow->count; j++)
            returns |= is_within(flow->nodes[j].step.target, start + 1, end);
        flow->count = returns ? flow->count : first;
    }
}

static int compare_nodes(const void *one, const void *other)
{
    const struct step *a = one, *b = other;
    return (a->at > b->at) - (a->at < b->at);
}

const struct step *flow_step_at(const struct flow *flow, const uint8_t *address)
{
    const struct step key = {.at = address};
    return flow->count ? bsearch(&key, flow->nodes, flow->count, sizeof *flow->nodes, compare_nodes)
                       : NULL;
}

void flow_open(struct flow *flow, const struct instruction_set *cpu, const struct code *code,
               const uint8_t *start, const uint8_t *end)
{
    *flow = (struct flow){.cpu = cpu,
                          .listed = start < code->end && start < code_function(code, start).end};
    flow->whole = add_part(flow, start, end);
    size_t own = flow->count;
    add_distant_parts(flow, code, start, end);
    flow->whole &= !flow->failed;
    if (flow->count > own)
        qsort(flow->nodes, flow->count, sizeof *flow->nodes, compare_nodes);
    for (size_t i = 0; i < flow->count; i++) {
        struct flow_node *node = &flow->nodes[i];
        uintptr_t target = node->step.target;
        struct flow_node *to = target ? node_of(flow_step_at(flow, (const uint8_t *)target)) : NULL;
        flow->dispatches |= node->step.dispatches;
        if (to) {
            node->next_jump = to->first_jump;
            to->first_jump = node;
        }
    }
    for (struct flow_node *node = flow->nodes; node && node < flow->nodes + flow->count; node++)
        node->is_padding = node->step.is_filler && !node->is_entry && !node->first_jump &&
                           !flow_before(flow, &node->step);
}

void flow_close(struct flow *flow)
{
    free(flow->nodes);
    *flow = (struct flow){0};
}

bool flow_is_label(const struct step *step)
{
    return node_of(step)->first_jump;
}

const struct step *flow_before(const struct flow *flow, const struct step *step)
{
    const struct flow_node *node = node_of(step);
    return node->is_entry || node[-1].step.ends || node[-1].is_padding ? NULL : &node[-1].step;
}

struct trace {
    const struct numbers *wanted;
    struct origin origin;
};

/* `registers` matter just after the instruction. */
static void trace_through(struct trace *trace, struct flow_node *node, uint32_t registers)
{
    const struct step *step = &node->step;
    struct origin *origin = &trace->origin;
    uint32_t moved = step->to == NO_REGISTER ? 0 : registers & 1U << step->to;
    origin->unknown |= (registers & ~moved & step->written) != 0;
    origin->moved |= moved || (step->loads && registers & step->written);
    node->asked |= (registers & ~moved & ~step->written) | (moved ? step->from : 0);
    if (!moved || step->from || step->constant == origin->number)
        return;
    if (origin->number < 0 && numbers_hold(trace->wanted, step->constant))
        origin->number = step->constant;
    else
        origin->others = true;
}

static void trace_into(struct trace *trace, struct flow *flow, struct flow_node *node)
{
    uint32_t registers = node->traced = node->asked;
    const struct step *before = flow_before(flow, &node->step);
    if (before)
        trace_through(trace, node_of(before), registers);
    for (struct flow_node *jump = node->first_jump; jump; jump = jump->next_jump)
        trace_through(trace, jump, registers);
    /* With no unwind entries to say, a function may start wherever a path has ended. */
    trace->origin.unknown |= node->is_entry || (!before && !flow->listed);
    if (node->is_entry || before || node->first_jump)
        return;
    /* A case of a switch, or else the handler of an exception. */
    trace->origin.unknown |= !flow->dispatches;
    for (size_t i = 0; flow->dispatches && i < flow->count; i++)
        if (flow->nodes[i].step.dispatches)
            trace_through(trace, &flow->nodes[i], registers);
}

struct origin flow_trace(struct flow *flow, const struct step *call, const struct numbers *wanted)
{
    struct trace trace = {wanted, {.number = -1, .unknown = !flow->whole}};
    for (size_t i = 0; i < flow->count; i++)
        flow->nodes[i].asked = flow->nodes[i].traced = 0;
    node_of(call)->asked = 1U << flow->cpu->number_register;
    for (bool more = true; more;) {
        more = false;
        for (size_t i = flow->count; i-- > 0;) {
            if (flow->nodes[i].asked == flow->nodes[i].traced)
                continue;
            trace_into(&trace, flow, &flow->nodes[i]);
            more = true;
        }
    }
    return trace.origin;
}
