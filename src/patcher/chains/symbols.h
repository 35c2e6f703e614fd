/* The names that have been hooked, each with its hooks. All but symbol_find need patcher_locked. */
#ifndef PATCHER_CHAINS_SYMBOLS_H
#define PATCHER_CHAINS_SYMBOLS_H

#include "patcher/chains/links.h"

enum hook_flag {
    HOOK_UNLISTED = 1 << 0, /* dlsym goes on returning the symbol's real address */
    HOOK_EXPECTED = 1 << 1  /* a user gave this very name, and expects some object to import it */
};

struct hook {
    const char *symbol;
    reltap_function function;
    uint32_t words; /* as in reltap_hook_options, or HOOK_GATE or HOOK_FRAME */
    int64_t priority;
    unsigned flags;
    const char *owner;
    void *data;
    /* If set, gives link->data for the calls that end at `original`. */
    void *(*bind)(const struct hook *hook, void *original);
    bool (*suits)(const void *original); /* if set, says which originals' calls the hook takes */
    const struct adapter *adapter; /* set if `function` has other parameters than `symbol` has */
    reltap_function *variable;     /* if set, it passes calls on through this, */
    struct exact *exact;           /* which exact_take ties to its links */
    const char *callers;
    reltap_caller_fn accept;
    void *accept_data;

    struct symbol *entry; /* NULL unless added */
    struct hook *next;
    uint64_t bit;   /* nonzero if it chooses its callers */
    uint64_t added; /* when, by routes_tick */
};

/* Lasts for ever. */
struct symbol {
    struct symbol *next, *next_in_bucket, *next_changed;
    const char *name;
    struct hook *hooks; /* in no order */
    struct route *routes;
    bool changed;  /* its hooks have, since the last commit */
    bool imported; /* some object has had a slot for it, or has asked dlsym for it */
    bool warned;   /* a log has said that none has */
};

size_t name_hash(const char *name);

/* Any symbol that has ever been hooked, or NULL. */
struct symbol *symbol_find(const char *name);

/* Finds or makes one. NULL if memory has run out. */
struct symbol *symbol_add(const char *name);

/* All of them, listed through `next`. */
struct symbol *symbol_first(void);

/* The symbols whose hooks have changed since the last commit, listed through `next_changed`. */
struct symbol *symbols_changed(void);
void symbols_clear_changed(void);
void symbol_mark_changed(struct symbol *symbol);

/* Marks all of them, whatever state that list was left in. */
void symbols_mark_all_changed(void);

unsigned symbol_flags(const struct symbol *symbol);

/* The bits of its hooks that choose their callers. */
uint64_t symbol_choosers(const struct symbol *symbol);

static inline bool symbol_chooses_callers(const struct symbol *symbol)
{
    return symbol_choosers(symbol) != 0;
}

/* Whether any hook wants the calls of an object that imports the symbol. *chosen gets the bits of
 * the hooks that chose that object. */
bool symbol_wants(struct symbol *symbol, const reltap_object *caller, uint64_t *chosen);

#endif
