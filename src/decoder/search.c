#include "decoder/search.h"

#include "decoder/flow.h"

#include <string.h>

enum {
    LOOK_BACK = 48,    /* bytes in which decoding from a wrong start nearly always recovers */
    GUESS_REACH = 256, /* of the instructions that are traced where decoding has no known start */
    UNLISTED_REACH = 8192 /* of the code with no unwind entry around a call that is traced */
};

/* Decodes from `at` until it reaches or passes `until`, or meets an instruction that is unknown. */
static const uint8_t *skip_to(const struct instruction_set *cpu, const struct code *code,
                              const uint8_t *at, const uint8_t *until)
{
    for (size_t length = 1; at < until && length; at += length)
        length = cpu->length(at, code->end);
    return at;
}

/* Most bytes that look like a call lie inside other instructions. Some instruction starts in any
 * `longest` bytes, so this follows all of those starts at once to see if one can lead to `call`. */
static bool may_be_instruction(const struct instruction_set *cpu, const struct code *code,
                               const uint8_t *call)
{
    const uint8_t *at = code_function_start(code, call);
    uint64_t starts = 1;
    if ((size_t)(call - at) > LOOK_BACK + cpu->longest) {
        at = call - LOOK_BACK - cpu->longest;
        starts = cpu->alignment == 1 ? (1U << cpu->longest) - 1 : 1;
    }
    bool in_doubt = false;
    for (; at < call; at++, starts >>= 1) {
        size_t length = starts & 1 ? cpu->length(at, code->end) : 0;
        in_doubt |= starts == 1 && !length; /* no start is left, so this may be data */
        starts |= UINT64_C(1) << length;
    }
    return starts & 1 || in_doubt;
}

static void find_runs(const struct flow *flow, const struct step *call, struct found_call *found)
{
    size_t jump = flow->cpu->jump_bytes;
    for (const struct step *step = call; step && call->at - step->at <= LONGEST_RUN;) {
        if ((size_t)(step->next - step->at) >= jump) {
            found->run = step->at;
            return;
        }
        if (!found->tight_run && (size_t)(call->next - step->at) >= jump && !flow->dispatches)
            found->tight_run = step->at;
        if (!flow->whole || flow_is_label(step) || (flow->dispatches && step != call))
            return;
        step = flow_before(flow, step);
        step = step && step->movable ? step : NULL;
    }
}

static bool is_wanted(const struct search *search, struct origin origin, const uint8_t *function)
{
    return origin.number >= 0 ||
           (origin.unknown && (!search->only_constants || function == search->except));
}

/* Where the code cannot be decoded from a known start, all that can be said of a call is what the
 * few instructions before it seem to do. */
static void guess(struct search *search, const struct code *code, const uint8_t *call)
{
    const struct instruction_set *cpu = search->cpu;
    const uint8_t *at = call - code->start > GUESS_REACH ? call - GUESS_REACH : code->start;
    while (skip_to(cpu, code, at, call) != call)
        at += cpu->alignment;
    struct flow flow;
    flow_open(&flow, cpu, &(struct code){at, at, {0}}, at, call + cpu->call_bytes);
    const struct step *step = flow_step_at(&flow, call);
    struct origin origin = {.number = -1, .unknown = flow.failed, .moved = true};
    if (step)
        origin = flow_trace(&flow, step, search->wanted);
    origin.unknown &= origin.moved;
    flow_close(&flow);
    if (is_wanted(search, origin, call))
        search->found(search, code,
                      &(struct found_call){call, NULL, origin.number, .varies = true});
}

/* The function, or the code between two functions, that the last call was in. */
struct region {
    const uint8_t *start, *end;
    bool listed;          /* in the unwind table, so it is certainly code */
    bool hopeless;        /* no call in it can be wanted */
    const uint8_t *swept; /* an instruction, or the bytes at which decoding stopped */
    enum { UNTRIED, CODE, MIXED } content;
    struct flow flow;
    const uint8_t *flow_end;
};

static void enter_region(const struct search *search, const struct code *code,
                         struct region *region, const uint8_t *call)
{
    struct function function = code_function(code, call);
    bool listed = call < function.end;
    flow_close(&region->flow);
    *region = (struct region){.start = listed ? function.start : function.end,
                              .end = listed ? function.end : function.next,
                              .listed = listed};
    region->swept = region->flow_end = region->start;
    region->hopeless = search->only_constants && region->start != search->except &&
                       !search->cpu->may_load(region->start, region->end, search->wanted);
}

/* What has no unwind entry may be a table of constants, unless all of it decodes. Padding may leave
 * it ending in the middle of an instruction. */
static bool is_code(const struct instruction_set *cpu, const struct code *code,
                    struct region *region)
{
    if (!region->listed && region->content == UNTRIED)
        region->content =
            skip_to(cpu, code, region->swept, region->end) >= region->end ? CODE : MIXED;
    return region->content != MIXED;
}

/* Code with no unwind entries can be a whole object, so only the part near a call is decoded. */
static void open_flow(const struct instruction_set *cpu, const struct code *code,
                      struct region *region, const uint8_t *call)
{
    const uint8_t *start = region->start, *end = region->end;
    if (!region->listed && call - start > UNLISTED_REACH)
        start = region->start = skip_to(cpu, code, start, call - UNLISTED_REACH);
    if (!region->listed && end - call > 2L * UNLISTED_REACH)
        end = skip_to(cpu, code, call, call + 2L * UNLISTED_REACH);
    flow_close(&region->flow);
    flow_open(&region->flow, cpu, code, start, end);
    region->flow_end = end < region->end ? end - UNLISTED_REACH : end;
}

static void examine(struct search *search, const struct code *code, struct region *region,
                    const uint8_t *call)
{
    const struct instruction_set *cpu = search->cpu;
    region->swept = skip_to(cpu, code, region->swept, call);
    if (region->swept > call && region->listed)
        return;
    if (region->swept < call || !is_code(cpu, code, region))
        return guess(search, code, call);
    if (region->swept > call)
        return;
    if (call >= region->flow_end)
        open_flow(cpu, code, region, call);
    const struct step *step = flow_step_at(&region->flow, call);
    if (!step)
        return guess(search, code, call);
    struct origin origin = flow_trace(&region->flow, step, search->wanted);
    /* What may yet be a constant is reported, but given no function, so that nobody writes there.
     */
    bool is_call = region->listed || origin.moved;
    struct found_call found = {call, is_call ? region->start : NULL, origin.number,
                               .varies = origin.others || origin.unknown};
    find_runs(&region->flow, step, &found);
    if (is_wanted(search, origin, region->start))
        search->found(search, code, &found);
}

static bool is_own(const struct instruction_set *cpu, const struct code *code, const uint8_t *call)
{
    const uint8_t *next = call + cpu->call_bytes;
    return (size_t)(code->end - next) >= sizeof cpu->own_mark &&
           !memcmp(next, &cpu->own_mark, sizeof cpu->own_mark);
}

void search_code(const struct code *code, void *argument)
{
    struct search *search = argument;
    const struct instruction_set *cpu = search->cpu;
    struct region region = {.end = code->start};
    for (const uint8_t *call = code->start; (call = cpu->next_call(call, code->end));
         call += cpu->call_bytes) {
        if (is_own(cpu, code, call) ||
            (!search->only_constants && !may_be_instruction(cpu, code, call)))
            continue;
        if (call >= region.end)
            enter_region(search, code, &region, call);
        if (!region.hopeless)
            examine(search, code, &region, call);
    }
    flow_close(&region.flow);
}

static bool is_jumped_into(const struct instruction_set *cpu, const struct code *code,
                           struct function function, const uint8_t *start, const uint8_t *end)
{
    struct flow flow;
    flow_open(&flow, cpu, code, function.start, function.end);
    bool entered = !flow.whole;
    for (const uint8_t *at = start; at < end && !entered; at++) {
        const struct step *step = flow_step_at(&flow, at);
        entered = step && flow_is_label(step);
    }
    flow_close(&flow);
    return entered;
}

/* Padding is filler that follows the end of a path, and that no jump leads into. */
static const uint8_t *padding_in(const struct instruction_set *cpu, const struct code *code,
                                 struct function function, const uint8_t *low, const uint8_t *high)
{
    const uint8_t *run = NULL;
    for (struct step step = {.next = function.start};
         cpu->decode(step.next, function.next, &step);) {
        if (!step.is_filler) {
            if (step.at > high || step.at >= function.end)
                break;
            run = step.ends || (step.calls && step.next == function.end) ? step.next : NULL;
            continue;
        }
        const uint8_t *at = run > low ? run : low;
        if (!run || at > high || at >= step.next || (size_t)(step.next - at) < cpu->jump_bytes)
            continue;
        if (!is_jumped_into(cpu, code, function, run, step.next))
            return at;
        run = NULL;
    }
    return NULL;
}

const uint8_t *search_padding(const struct instruction_set *cpu, const struct code *code,
                              const uint8_t *call, const uint8_t *from)
{
    const uint8_t *next = call + cpu->call_bytes, *padding = NULL;
    if (!cpu->hop_reach)
        return NULL;
    const uint8_t *low = next - from > (long)cpu->hop_reach ? next - cpu->hop_reach : from;
    const uint8_t *end =
        (size_t)(code->end - next) > cpu->hop_reach ? next + cpu->hop_reach : code->end;
    for (const uint8_t *at = low; !padding && at < end;) {
        struct function function = code_function(code, at);
        if (function.start < function.end)
            padding = padding_in(cpu, code, function, low, end - 1);
        struct function unlisted = {function.end, function.next, function.next};
        if (!padding && unlisted.end - unlisted.start <= UNLISTED_REACH)
            padding = padding_in(cpu, code, unlisted, low, end - 1);
        at = function.next;
    }
    return padding;
}
