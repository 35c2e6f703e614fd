/* The hooks that are wanted, by symbol. Needs patcher_locked. Changes reach the slots at the next
 * patcher_commit. */
#ifndef PATCHER_HOOKS_H
#define PATCHER_HOOKS_H

#include <reltap/hooks.h>
#include <stdbool.h>

/* For `words`: the function is a gate_fn. A gate either makes the call itself, leaves the result
 * in arguments[0] and returns true, or returns false to send it on with no frame of ours between,
 * which dlsym and syscall(SYS_vfork) need. It is only for functions of integers and pointers. */
#define HOOK_GATE 0xfffffffeU
typedef bool gate_fn(long arguments[7], const reltap_link *link, void *caller);

enum hook_flag {
    HOOK_UNLISTED = 1 << 0, /* dlsym goes on returning the symbol's real address */
    HOOK_INSIST = 1 << 1    /* running twice does no harm, so a lost slot may be taken again */
};

struct hook {
    const char *symbol;
    reltap_function function;
    uint32_t words; /* as in reltap_hook_options, or HOOK_GATE */
    int64_t priority;
    unsigned flags;
    const char *owner;
    void *data;
    /* If set, gives link->data for the calls that end at `original`. */
    void *(*bind)(const struct hook *hook, void *original);
    const char *callers;
    reltap_caller_fn accept;
    void *accept_data;

    struct symbol *entry; /* NULL unless added */
    struct hook *next;
    uint64_t bit; /* nonzero if it chooses its callers */
};

/* Users' priorities are 32 bits wide. Ours lie outside them: first, to see the real caller, or
 * last, to see the real arguments. */
#define PRIORITY_FIRST (-(1LL << 32))
#define PRIORITY_LAST (1LL << 32)

/* The fields of one of the library's own hooks that runs last, and that dlsym does not show. */
#define BUILT_IN_HOOK(hook_function, hook_words)                         \
    .function = (reltap_function)(hook_function), .words = (hook_words), \
    .priority = PRIORITY_LAST, .flags = HOOK_UNLISTED, .owner = "reltap"

/* Lasts for ever, as its routes do. */
struct symbol {
    struct symbol *next, *next_in_bucket;
    const char *name;
    struct hook *hooks; /* by priority */
    struct route *routes;
    bool changed; /* since the last commit */
};

/* Adds or removes a hook; asking for what is so already does nothing. Removing cannot fail. */
int hook_set(struct hook *hook, bool wanted);

/* Any symbol that has ever been hooked. This one needs no lock. */
struct symbol *symbol_find(const char *name);

struct symbol *symbol_first(void);
unsigned symbol_flags(const struct symbol *symbol);
bool symbol_chooses_callers(const struct symbol *symbol);

/* Whether any hook wants an object's calls. *chosen gets the bits of those that chose it. */
bool symbol_wants(const struct symbol *symbol, const reltap_object *caller, uint64_t *chosen);

#endif
