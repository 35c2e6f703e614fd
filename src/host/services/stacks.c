/* Walks a stack by remembered frame rules. Only a place in the code that is new needs libunwind. */
#include "host/services/stacks.h"

#include "base/error.h"
#include "base/thread.h"
#include "host/services/frame_rules.h"
#include "host/services/memory.h"
#include "host/services/storage.h"
#include "host/services/symbols.h"

#include <errno.h>
#include <pthread.h>
#include <reltap/events.h>

enum { FIRST_BITS = 10, MAX_BITS = 20, PROBES = 8, MAX_OWN_FRAMES = 64 };

/* Only the `learner` writes a rule: it sets `address` to 0, and after a release fence copies the
 * rule and stores `address` with release order. A reader that finds the same address before its
 * copy and, after an acquire fence, again, has that address's rule. An unloaded object's are set to
 * 0. */
struct entry {
    uintptr_t address;
    struct frame_rule rule;
    uint64_t unused; /* so that an index needs only a shift */
};

/* It starts small, to lie on few pages. When it fills, the learner publishes an empty and larger
 * one with release order, and the old one stays in the pool for those who are still reading it. */
struct cache {
    unsigned bits;
    size_t used;
    _Alignas(16) struct entry entries[]; /* 1 << bits, and PROBES more */
};

struct reltap_stacks {
    reltap_pool *pool;
    reltap_storage *readable; /* a struct readable for each thread */
    struct cache *cache;
    struct symbol_file *files;
};

/* Pages of a thread's stack that have been found readable. Unwind tables can be wrong. */
struct readable {
    uintptr_t start, length;
};

/* The one thread that may call libunwind, or FORKING, so that no child finds libunwind locked. */
static uintptr_t learner;
enum { FORKING = 1 };

/* A fork may be waiting for a lock that this thread holds, so it is not waited for long. */
static bool become_learner(uintptr_t self)
{
    enum { PATIENCE = 500 };
    for (unsigned steps = 0;; sys_pause(&steps)) {
        uintptr_t other = 0;
        if (CAS(learner, &other, self))
            return true;
        if (self != FORKING && (other == self || (other == FORKING && steps > PATIENCE)))
            return false;
    }
}

static void stop_learning(void)
{
    STORE(learner, 0, RELEASE);
}

static void before_fork(void)
{
    become_learner(FORKING);
}

static size_t count_entries(unsigned bits)
{
    return ((size_t)1 << bits) + PROBES;
}

static struct cache *make_cache(reltap_pool *pool, unsigned bits)
{
    struct cache *cache =
        memory_allocate(pool, sizeof *cache + count_entries(bits) * sizeof *cache->entries);
    if (cache)
        cache->bits = bits;
    return cache;
}

/* The index of the first of the PROBES entries that may have an address. Each frame of a walk waits
 * for this, so it has no multiplication. */
static size_t home_of(uintptr_t address, unsigned bits)
{
    return (address ^ address >> FIRST_BITS) & (((size_t)1 << bits) - 1);
}

static void remember(reltap_stacks *stacks, uintptr_t address, struct frame_rule rule)
{
    struct cache *cache = stacks->cache, *larger;
    if (LOAD(cache->used, RELAXED) > count_entries(cache->bits) / 4 && cache->bits < MAX_BITS &&
        (larger = make_cache(stacks->pool, cache->bits + 2)))
        STORE(stacks->cache, cache = larger, RELEASE);
    struct entry *entry = &cache->entries[home_of(address, cache->bits)],
                 *last = entry + PROBES - 1;
    for (uintptr_t held; entry < last && (held = LOAD(entry->address, RELAXED)) && held != address;)
        entry++;
    ADD(cache->used, !LOAD(entry->address, RELAXED), RELAXED);
    STORE(entry->address, 0, RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    entry->rule = rule;
    STORE(entry->address, address, RELEASE);
}

/* Code outside every object is not remembered: an object may come to be there. */
__attribute__((noinline)) static struct frame_rule learn(reltap_stacks *stacks, uintptr_t address)
{
    struct frame_rule rule = frame_rule_of_signal(address);
    if (rule.shape == SHAPE_SIGNAL ||
        reltap_find_object((void *)address, &(reltap_object){.size = sizeof(reltap_object)}) < 0)
        return rule;
    int saved_errno = errno;
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    if (become_learner((uintptr_t)this_thread)) {
        uint8_t was = own_calls_begin(this_thread);
        rule = frame_rule_at(address);
        own_calls_end(this_thread, was);
        remember(stacks, address, rule);
        stop_learning();
    }
    sys_mask_signals(mask);
    errno = saved_errno;
    return rule;
}

/* A stack is read across other functions' frames, and a rule while it may be changing. Sanitizers
 * would take either for a fault. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

UNCHECKED static inline bool find_rule(const struct cache *cache, unsigned bits, uintptr_t address,
                                       struct frame_rule *rule)
{
    const struct entry *entry = &cache->entries[home_of(address, bits)];
    for (size_t probes = PROBES; unlikely(LOAD(entry->address, ACQUIRE) != address); entry++)
        if (!--probes)
            return false;
    *rule = entry->rule;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return LOAD(entry->address, RELAXED) == address;
}

static void on_unload(const reltap_event *event, void *data)
{
    struct cache *cache = LOAD(((reltap_stacks *)data)->cache, ACQUIRE);
    for (size_t i = 0; i < count_entries(cache->bits); i++) {
        uintptr_t address = LOAD(cache->entries[i].address, RELAXED);
        if (address - (uintptr_t)event->address < event->length &&
            CAS(cache->entries[i].address, &address, 0))
            ADD(cache->used, -1, RELAXED);
    }
}

/* Grows the range to take in a word that is near it, or else starts again from that word's page. */
__attribute__((noinline)) static bool find_readable(struct readable *range, uintptr_t address)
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
    *range = (struct readable){joined ? start : page, joined ? end - start : page_size()};
    return true;
}

struct registers {
    uintptr_t pc, sp, fp;
    /* Where the rule is looked up: the byte before a return address, which may end a function. */
    uintptr_t place;
};

/* One of the caller's registers, or 0 if it cannot be had. */
UNCHECKED static uintptr_t apply(unsigned from, int32_t offset, const struct registers *frame,
                                 uintptr_t caller_sp, struct readable *range)
{
    unsigned base = from & ~RULE_LOAD;
    uintptr_t value = base == RULE_SP ? frame->sp : base == RULE_FP ? frame->fp : caller_sp;
    value += (uintptr_t)(intptr_t)offset;
    if (!(from & RULE_LOAD))
        return from ? value : 0;
    bool known = value % sizeof value == 0 && value - range->start < range->length;
    return known || find_readable(range, value) ? *(const uintptr_t *)value : 0;
}

#if defined(__x86_64__)
#define READ_REGISTERS "lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"

static inline uintptr_t without_signature(uintptr_t pc)
{
    return pc;
}
#elif defined(__aarch64__)
#define READ_REGISTERS "adr %0, .; mov %1, sp; mov %2, x29"

/* A saved return address may be signed. The instruction is xpaclri, which older CPUs pass over. */
static inline uintptr_t without_signature(uintptr_t pc)
{
    register uintptr_t x30 __asm__("x30") = pc;
    __asm__("hint #7" : "+r"(x30));
    return x30;
}
#else
#error "add how this CPU's registers are read"
#endif

/* Turns a frame's registers into its caller's. `pc` becomes 0 or 1 where the stack ends. */
__attribute__((noinline)) static void step(reltap_stacks *stacks, struct registers *frame,
                                           struct readable *range)
{
    struct frame_rule rule;
    const struct cache *cache = LOAD(stacks->cache, ACQUIRE);
    if (!find_rule(cache, cache->bits, frame->place, &rule))
        rule = learn(stacks, frame->place);
    bool interrupted = rule.shape == SHAPE_SIGNAL;
    uintptr_t sp = rule.pc_from ? apply(rule.sp_from, rule.sp_offset, frame, 0, range) : 0;
    if (sp <= frame->sp && !interrupted) {
        frame->pc = 0;
        return;
    }
    uintptr_t pc = without_signature(apply(rule.pc_from, rule.pc_offset, frame, sp, range));
    *frame = (struct registers){pc, sp, apply(rule.fp_from, rule.fp_offset, frame, sp, range),
                                pc - !interrupted};
}

/* Where the readable range ends, if `sp` is an aligned address in it, or else 0. */
static uintptr_t top_above(uintptr_t sp, const struct readable *range)
{
    return sp % sizeof sp == 0 && sp - range->start < range->length ? range->start + range->length
                                                                    : 0;
}

/* Does what `step` would, if the rule is known and plain and the frame lies below `top`. */
UNCHECKED static inline bool step_quickly(const struct cache *cache, unsigned bits,
                                          struct registers *frame, uintptr_t top)
{
    struct frame_rule rule;
    if (unlikely(!find_rule(cache, bits, frame->place, &rule)))
        return false;
    uintptr_t base = frame->sp;
    if (unlikely(rule.shape != SHAPE_BY_SP)) {
        base = frame->fp;
        if (unlikely(rule.shape != SHAPE_BY_FP || base < frame->sp || base > top ||
                     base % sizeof base))
            return false;
    }
    uintptr_t sp = base + (uintptr_t)rule.sp_offset;
    if (unlikely(sp >= top))
        return false;
    frame->pc = without_signature(*(const uintptr_t *)(base + (uintptr_t)rule.pc_offset));
    if (rule.fp_from & RULE_LOAD)
        frame->fp = *(const uintptr_t *)(base + (uintptr_t)rule.fp_offset);
    frame->sp = sp;
    frame->place = frame->pc - 1;
    return true;
}

/* Stores return addresses from `next` on, up to `end` or to the address `last`, and returns where
 * the following one would go. Its loop makes no call, so that all it needs stays in registers. */
__attribute__((noinline)) UNCHECKED static const void **
walk_quickly(const struct cache *cache, struct registers *start, uintptr_t top, uintptr_t last,
             const void **next, const void **end)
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

/* Stores up to `capacity` return addresses, of which none follows `last`, and returns how many. */
static inline uint32_t walk(reltap_stacks *stacks, struct registers *frame, struct readable *range,
                            uintptr_t last, const void **frames, uint32_t capacity)
{
    const void **next = frames, **end = frames + capacity;
    while (next < end && frame->pc != last) {
        next = walk_quickly(LOAD(stacks->cache, ACQUIRE), frame, top_above(frame->sp, range), last,
                            next, end);
        if (next == end || frame->pc <= 1 || frame->pc == last)
            break;
        step(stacks, frame, range);
        if (frame->pc <= 1)
            break;
        *next++ = (const void *)frame->pc;
    }
    return (uint32_t)(next - frames);
}

static uint32_t capture(reltap_stacks *stacks, const void *from, const void **frames,
                        uint32_t capacity)
{
    struct registers frame;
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
    *kept = range;
    return count;
}

static const char *function_name(reltap_stacks *stacks, const char *path, uint64_t address)
{
    return stacks && path ? symbols_find(stacks->pool, &stacks->files, path, address) : NULL;
}

static int registration;

static void register_fork_handlers(void)
{
    registration = pthread_atfork(before_fork, stop_learning, stop_learning);
}

static int stacks_open(reltap_session *session, reltap_stacks **opened)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    reltap_stacks made = {0}, *stacks;
    reltap_storage_options storage = {.size = sizeof storage, .bytes = sizeof(struct readable)};
    int status = service_open(session, opened, &made.pool);
    if (status < 0 || (status = storage_open(session, &storage, &made.readable)) < 0 ||
        (status = frame_rules_load(session)) < 0)
        return status;
    pthread_once(&once, register_fork_handlers);
    made.cache = make_cache(made.pool, FIRST_BITS);
    if (registration || !made.cache || !(stacks = memory_allocate(made.pool, sizeof made)))
        return fail_with(ENOMEM, "no memory for call stacks");
    *stacks = made;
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
