/* Walks a stack by remembered frame rules. Only a place in the code that is new needs libunwind. */
#include "monitor/plugins/services/stacks.h"

#include "base/error.h"
#include "base/thread.h"
#include "monitor/plugins/services/frame_rules.h"
#include "monitor/plugins/services/memory.h"
#include "monitor/plugins/services/storage.h"
#include "monitor/plugins/services/symbols.h"

#include <errno.h>
#include <pthread.h>
#include <reltap/events.h>
#include <string.h>

enum { CACHE_BITS = 16, CACHE_ENTRIES = 1 << CACHE_BITS, PROBES = 8, MAX_OWN_FRAMES = 64 };

/* Only the `learner` writes a rule: it sets `address` to 0, stores the words with release order,
 * and then stores `address` so. A reader that finds the same address before and after reading the
 * words, all with acquire order, has that address's rule. An unloaded object's addresses are set to
 * 0. */
struct entry {
    uintptr_t address;
    uint64_t words[2];
};
_Static_assert(sizeof(struct frame_rule) == sizeof(uint64_t[2]), "a rule fills two words");

struct reltap_stacks {
    reltap_pool *pool;
    reltap_storage *readable; /* a struct readable for each thread */
    struct entry *cache;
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
        if (SWAP(learner, &other, self))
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

static struct entry *entry_for(const reltap_stacks *stacks, uintptr_t address, size_t probe)
{
    size_t first = address * 0x9e3779b97f4a7c15U >> (64 - CACHE_BITS);
    return &stacks->cache[(first + probe) % CACHE_ENTRIES];
}

static void remember(reltap_stacks *stacks, uintptr_t address, struct frame_rule rule)
{
    size_t probe = 0;
    while (probe < PROBES && LOAD(entry_for(stacks, address, probe)->address, RELAXED))
        probe++;
    struct entry *entry = entry_for(stacks, address, probe % PROBES);
    uint64_t words[2];
    memcpy(words, &rule, sizeof rule);
    STORE(entry->address, 0, RELAXED);
    STORE(entry->words[0], words[0], RELEASE);
    STORE(entry->words[1], words[1], RELEASE);
    STORE(entry->address, address, RELEASE);
}

/* Code outside every object is not remembered: an object may come to be there. */
__attribute__((noinline)) static struct frame_rule learn(reltap_stacks *stacks, uintptr_t address)
{
    struct frame_rule rule = {0};
    if (reltap_find_object((void *)address, &(reltap_object){.size = sizeof(reltap_object)}) < 0)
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

static inline struct frame_rule find_rule(reltap_stacks *stacks, uintptr_t address)
{
    for (size_t probe = 0; probe < PROBES; probe++) {
        const struct entry *entry = entry_for(stacks, address, probe);
        if (unlikely(LOAD(entry->address, ACQUIRE) != address))
            continue;
        union {
            uint64_t words[2];
            struct frame_rule rule;
        } copy = {{LOAD(entry->words[0], ACQUIRE), LOAD(entry->words[1], ACQUIRE)}};
        if (likely(LOAD(entry->address, RELAXED) == address))
            return copy.rule;
    }
    return learn(stacks, address);
}

static void on_unload(const reltap_event *event, void *data)
{
    const reltap_stacks *stacks = data;
    for (struct entry *entry = stacks->cache; entry < stacks->cache + CACHE_ENTRIES; entry++)
        if (LOAD(entry->address, RELAXED) - (uintptr_t)event->address < event->length)
            STORE(entry->address, 0, RELAXED);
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
};

/* One of the caller's registers, or 0 if it cannot be had. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
apply(unsigned from, int32_t offset, const struct registers *frame, uintptr_t caller_sp,
      struct readable *range)
{
    unsigned base = from & ~RULE_LOAD;
    uintptr_t value = likely(base == RULE_SP) ? frame->sp : base == RULE_FP ? frame->fp : caller_sp;
    value += (uintptr_t)(intptr_t)offset;
    if (!(from & RULE_LOAD))
        return from ? value : 0;
    bool known = value % sizeof value == 0 && value - range->start < range->length;
    return likely(known) || find_readable(range, value) ? *(const uintptr_t *)value : 0;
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

static uint32_t capture(reltap_stacks *stacks, const void *from, const void **frames,
                        uint32_t capacity)
{
    struct registers frame;
    __asm__ volatile(READ_REGISTERS : "=&r"(frame.pc), "=&r"(frame.sp), "=&r"(frame.fp));
    struct readable *kept = stacks && frames ? storage_get(stacks->readable) : NULL;
    /* A signal handler may change it meanwhile, so it is worked on in a copy. */
    struct readable range = kept ? *kept : (struct readable){0};
    uint32_t count = 0;
    for (unsigned passed = 0; kept && count < capacity && passed < MAX_OWN_FRAMES;) {
        struct frame_rule rule = find_rule(stacks, frame.pc);
        uintptr_t sp = apply(rule.sp_from, rule.sp_offset, &frame, 0, &range);
        uintptr_t pc = without_signature(apply(rule.pc_from, rule.pc_offset, &frame, sp, &range));
        if (pc <= 1 || (sp <= frame.sp && !rule.interrupted))
            break;
        /* A call may be its function's last instruction, so the rule is that of the byte before. */
        frame = (struct registers){pc - !rule.interrupted, sp,
                                   apply(rule.fp_from, rule.fp_offset, &frame, sp, &range)};
        if (count || !from || pc == (uintptr_t)from)
            frames[count++] = (const void *)pc;
        else
            passed++;
    }
    if (kept)
        *kept = range;
    if (!count && from && frames && capacity)
        frames[count++] = from;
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
    int status = memory_open(opened ? session : NULL, &made.pool);
    if (status < 0 || (status = storage_open(session, &storage, &made.readable)) < 0 ||
        (status = frame_rules_load(session)) < 0)
        return status;
    pthread_once(&once, register_fork_handlers);
    made.cache = memory_allocate(made.pool, CACHE_ENTRIES * sizeof *made.cache);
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
