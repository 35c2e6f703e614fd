/* Walks a stack by remembered frame rules. Only a place in the code that is new needs the tables.
 */
#include "host/services/stacks.h"

#include "base/error.h"
#include "decoder/unwind_table.h"
#include "host/services/frame_cpu.h"
#include "host/services/generated_code.h"
#include "host/services/memory.h"
#include "host/services/modules.h"
#include "host/services/rule_cache.h"
#include "host/services/storage.h"
#include "patcher/objects/objects.h"

#include <errno.h>
#include <reltap/events.h>

enum { MAX_OWN_FRAMES = 64 };

struct reltap_stacks {
    reltap_pool *pool;
    reltap_storage *readable; /* a struct readable for each thread */
    struct rule_cache *cache;
    struct owned generated_code;
    struct module *modules;
};

/* Pages of a thread's stack that have been found readable. Unwind tables can be wrong. */
struct readable {
    uintptr_t start, length;
    bool afresh; /* all of them during this walk */
};

/* The rules of generated code are not remembered, since other code may soon be in its place. */
NOINLINE static struct frame_rule learn(reltap_stacks *stacks, uintptr_t address)
{
    reltap_object object;
    struct span table;
    struct unwind_row row = {0};
    uintptr_t generated = generated_code_entry(address);
    if (generated || !objects_describe_code((void *)address, &object, &table))
        return frame_rule_at(address, generated);
    /* The object may have been unloaded unheard. */
    if (sys_readable((void *)table.start) && sys_readable((void *)(table.end - 1)))
        unwind_table_find(table, address, &row);
    struct frame_rule rule = frame_rule_at(address, row.entry);
    rule_cache_add(stacks->pool, &stacks->cache, (uintptr_t)object.address, address, rule);
    return rule;
}

static struct frame_rule rule_at(reltap_stacks *stacks, uintptr_t address)
{
    const struct rule_cache *cache = LOAD(stacks->cache, ACQUIRE);
    const struct frame_rule *known = rule_cache_find(cache, cache->bits, address);
    return known ? *known : learn(stacks, address);
}

static void on_unload(const reltap_event *event, void *data)
{
    reltap_stacks *stacks = data;
    rule_cache_forget(LOAD(stacks->cache, ACQUIRE), (uintptr_t)event->address, event->length);
}

/* A stack is read across other functions' frames, which sanitizers would take for a fault. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

/* Grows the range to take in a word that is near it, or else starts again from that word's page. */
NOINLINE static bool find_readable(struct readable *range, uintptr_t address)
{
    enum { NEAR = 64 * 4096 };
    uintptr_t page = page_down(address), start = range->start, end = start + range->length;
    if (address % sizeof address || !sys_readable((void *)page))
        return false;
    while (page < start && start - page <= NEAR && sys_readable((void *)(start - page_size())))
        start -= page_size();
    while (page >= end && page - end <= NEAR && sys_readable((void *)end))
        end += page_size();
    bool joined = page >= start && page < end;
    *range =
        (struct readable){joined ? start : page, joined ? end - start : page_size(), range->afresh};
    return true;
}

struct registers {
    uintptr_t pc, sp, fp;
    /* Where the rule is looked up: the byte before a return address, which may end a function. */
    uintptr_t place;
    uintptr_t link; /* a leaf function's return address, where a signal has saved it, or 0 */
};

/* One of the caller's registers, or 0 if it cannot be had. */
UNCHECKED static uintptr_t apply(unsigned from, int32_t offset, const struct registers *frame,
                                 uintptr_t caller_sp, struct readable *range)
{
    unsigned base = from & ~RULE_LOAD;
    uintptr_t value = base == RULE_SP     ? frame->sp
                      : base == RULE_FP   ? frame->fp
                      : base == RULE_LINK ? frame->link
                                          : caller_sp;
    value += (uintptr_t)(intptr_t)offset;
    if (!(from & RULE_LOAD))
        return from ? value : 0;
    bool known = value % sizeof value == 0 && value - range->start < range->length;
    return known || find_readable(range, value) ? *(const uintptr_t *)value : 0;
}

/* Whether a frame pointer is worth following. It may hold anything, so pages that were readable in
 * an earlier walk no longer count. */
static bool may_guess(const struct registers *frame, struct readable *range)
{
    enum { LARGEST_FRAME = 1 << 20 };
    if (frame->fp - frame->sp > LARGEST_FRAME)
        return false;
    if (!range->afresh)
        *range = (struct readable){.afresh = true};
    return true;
}

/* Where a frame pointer does not say where the caller's stack begins, the caller's own does. */
static void correct_guess(reltap_stacks *stacks, struct registers *caller)
{
    struct frame_rule rule = rule_at(stacks, caller->place);
    if (rule.shape == SHAPE_BY_SP && rule.fp_from & RULE_LOAD)
        caller->sp = caller->fp - (uintptr_t)rule.fp_offset;
}

/* Turns a frame's registers into its caller's. `pc` becomes 0 or 1 where the stack ends. Returns
 * whether a table or a signal frame said how. */
NOINLINE static bool step(reltap_stacks *stacks, struct registers *frame, struct readable *range)
{
    struct frame_rule rule = rule_at(stacks, frame->place);
    bool interrupted = rule.shape == SHAPE_SIGNAL, guessed = rule.shape == SHAPE_GUESSED;
    struct registers caller = {0};
    if (rule.pc_from && (!guessed || may_guess(frame, range)))
        caller.sp = apply(rule.sp_from, rule.sp_offset, frame, 0, range);
    if (caller.sp > frame->sp || interrupted ||
        (caller.sp == frame->sp && rule.pc_from == RULE_LINK)) {
        caller.pc = without_signature(apply(rule.pc_from, rule.pc_offset, frame, caller.sp, range));
        caller.fp = apply(rule.fp_from, rule.fp_offset, frame, caller.sp, range);
        caller.place = caller.pc - !interrupted;
    }
    if (interrupted && SAVED_LINK != 0)
        caller.link = apply(RULE_SP | RULE_LOAD, SAVED_LINK, frame, 0, range);
    if (guessed && !RECORD_ENDS_FRAME && caller.pc > 1)
        correct_guess(stacks, &caller);
    *frame = caller;
    return !guessed;
}

/* Where the readable range ends, if `sp` is an aligned address in it, or else 0. */
static uintptr_t top_above(uintptr_t sp, const struct readable *range)
{
    return sp % sizeof sp == 0 && sp - range->start < range->length ? range->start + range->length
                                                                    : 0;
}

/* Does what `step` would, if the rule is known and plain and the frame lies below `top`. */
UNCHECKED static inline bool step_quickly(const struct rule_cache *cache, unsigned bits,
                                          struct registers *frame, uintptr_t top)
{
    const struct frame_rule *rule = rule_cache_find(cache, bits, frame->place);
    if (unlikely(!rule))
        return false;
    uintptr_t base = frame->sp;
    if (unlikely(rule->shape != SHAPE_BY_SP)) {
        base = frame->fp;
        if (unlikely(rule->shape != SHAPE_BY_FP || base < frame->sp || base > top ||
                     base % sizeof base))
            return false;
    }
    uintptr_t sp = base + (uintptr_t)rule->sp_offset;
    if (unlikely(sp >= top))
        return false;
    frame->pc = without_signature(*(const uintptr_t *)(base + (uintptr_t)rule->pc_offset));
    if (rule->fp_from & RULE_LOAD)
        frame->fp = *(const uintptr_t *)(base + (uintptr_t)rule->fp_offset);
    frame->sp = sp;
    frame->link = 0;
    frame->place = frame->pc - 1;
    return true;
}

/* Stores return addresses from `next` on, up to `end` or to the address `last`, and returns where
 * the following one would go. Its loop makes no call, so that all it needs stays in registers. */
NOINLINE UNCHECKED static const void **walk_quickly(const struct rule_cache *cache,
                                                    struct registers *start, uintptr_t top,
                                                    uintptr_t last, const void **next,
                                                    const void **end)
{
    struct registers frame = *start;
    unsigned bits = cache->bits;
    while (step_quickly(cache, bits, &frame, top) && likely(frame.pc > 1)) {
        *next++ = (const void *)frame.pc;
        if (unlikely(next == end || frame.pc == last))
            break;
    }
    *start = frame;
    return next;
}

/* Stores up to `capacity` return addresses, of which none follows `last`, and returns how many.
 * Those found by a frame pointer are taken back unless they lead on to code that has tables. */
static inline uint32_t walk(reltap_stacks *stacks, struct registers *frame, struct readable *range,
                            uintptr_t last, const void **frames, uint32_t capacity)
{
    const void **next = frames, **end = frames + capacity, **doubtful = NULL;
    while (next < end && frame->pc != last) {
        const void **from = next;
        next = walk_quickly(LOAD(stacks->cache, ACQUIRE), frame, top_above(frame->sp, range), last,
                            next, end);
        if (next == end || frame->pc <= 1 || frame->pc == last)
            break;
        bool certain = step(stacks, frame, range);
        doubtful = certain ? NULL : doubtful && next == from ? doubtful : next;
        if (frame->pc <= 1)
            return (uint32_t)((doubtful ? doubtful : next) - frames);
        *next++ = (const void *)frame->pc;
    }
    return (uint32_t)(next - frames);
}

static uint32_t capture(reltap_stacks *stacks, const void *from, const void **frames,
                        uint32_t capacity)
{
    struct registers frame = {0};
    __asm__ volatile(READ_REGISTERS : "=&r"(frame.place), "=&r"(frame.sp), "=&r"(frame.fp));
    frame.pc = frame.place;
    if (!stacks || !frames || !capacity)
        return 0;
    uint32_t count = 0;
    if (from)
        frames[count++] = from;
    struct readable *kept = storage_get(stacks->readable);
    if (!kept)
        return count;
    /* A signal handler may change it meanwhile, so it is worked on in a copy. */
    struct readable range = *kept;
    const void *own[MAX_OWN_FRAMES];
    if (from)
        walk(stacks, &frame, &range, (uintptr_t)from, own, MAX_OWN_FRAMES);
    if (!from || frame.pc == (uintptr_t)from)
        count += walk(stacks, &frame, &range, 0, frames + count, capacity - count);
    if (!range.afresh)
        *kept = range;
    return count;
}

static const char *function_name(reltap_stacks *stacks, const char *path, uint64_t address)
{
    return stacks && path
               ? module_function(module_of_file(stacks->pool, &stacks->modules, path), address)
               : NULL;
}

static const reltap_module *find_module(reltap_stacks *stacks, const void *address)
{
    return stacks ? module_at(stacks->pool, &stacks->modules, address) : NULL;
}

static int stacks_open(reltap_session *session, reltap_stacks **opened)
{
    reltap_stacks made = {0}, *stacks;
    reltap_storage_options storage = {.size = sizeof storage, .bytes = sizeof(struct readable)};
    int status = service_open(session, opened, &made.pool);
    if (status < 0 || (status = storage_open(session, &storage, &made.readable)) < 0)
        return status;
    made.cache = rule_cache_make(made.pool, CACHE_FIRST_BITS);
    if (!made.cache || !(stacks = memory_allocate(made.pool, sizeof made)))
        return fail_with(ENOMEM, "no memory for call stacks");
    *stacks = made;
    if ((status = generated_code_follow(session, &stacks->generated_code)) < 0)
        return status;
    /* Last, for the plugin's own UNLOAD callback may capture a stack through the object. */
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_UNLOAD,
                                        .priority = INT32_MAX,
                                        .callback = on_unload,
                                        .data = stacks};
    status = reltap_subscribe(session, &options, NULL);
    if (status == 0)
        *opened = stacks;
    return status;
}

const reltap_stacks_service STACKS_SERVICE = {
    .size = sizeof STACKS_SERVICE,
    .open = stacks_open,
    .capture = capture,
    .function_name = function_name,
};

const reltap_modules_service MODULES_SERVICE = {
    .size = sizeof MODULES_SERVICE,
    .find = find_module,
    .function_name = module_function,
};
