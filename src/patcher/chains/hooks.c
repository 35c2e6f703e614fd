#include "patcher/chains/hooks.h"

#include "base/error.h"
#include "base/intern.h"
#include "patcher/chains/routes.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static struct symbol *buckets[1024], *symbols;

/* Asked about every symbolic relocation of every object, so it reads no more than it must. */
static struct symbol **bucket_of(const char *name)
{
    size_t hash = 0;
    for (int i = 0; i < 4 && name[i]; i++)
        hash = hash * 31 + (unsigned char)name[i];
    return &buckets[hash % COUNT(buckets)];
}

struct symbol *symbol_find(const char *name)
{
    struct symbol *symbol = LOAD(*bucket_of(name), ACQUIRE);
    while (symbol && strcmp(symbol->name, name) != 0)
        symbol = symbol->next_in_bucket;
    return symbol;
}

struct symbol *symbol_first(void)
{
    return symbols;
}

static struct symbol *symbol_add(const char *name)
{
    struct symbol *symbol = symbol_find(name), **bucket = bucket_of(name);
    if (symbol || !(name = intern(name)) || !(symbol = malloc(sizeof *symbol)))
        return symbol;
    *symbol = (struct symbol){.next = symbols, .next_in_bucket = *bucket, .name = name};
    STORE(*bucket, symbol, RELEASE);
    return symbols = symbol;
}

unsigned symbol_flags(const struct symbol *symbol)
{
    unsigned flags = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next)
        flags |= hook->flags;
    return flags;
}

static uint64_t bits_taken(const struct symbol *symbol)
{
    uint64_t bits = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next)
        bits |= hook->bit;
    return bits;
}

bool symbol_chooses_callers(const struct symbol *symbol)
{
    return bits_taken(symbol) != 0;
}

static bool chooses(const struct hook *hook, const reltap_object *caller)
{
    const char *slash = strrchr(caller->path, '/');
    if (hook->callers && fnmatch(hook->callers, caller->path, 0) &&
        (!slash || fnmatch(hook->callers, slash + 1, 0)))
        return false;
    return !hook->accept || hook->accept(caller, hook->accept_data);
}

bool symbol_wants(const struct symbol *symbol, const reltap_object *caller, uint64_t *chosen)
{
    bool everyone = false;
    *chosen = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next) {
        if (!hook->bit)
            everyone = true;
        else if (chooses(hook, caller))
            *chosen |= hook->bit;
    }
    return everyone || *chosen;
}

static void remove_hook(struct hook *hook)
{
    struct symbol *symbol = hook->entry;
    struct hook **place = &symbol->hooks;
    while (*place != hook)
        place = &(*place)->next;
    *place = hook->next;
    hook->entry = NULL;
    symbol->changed = true;
    routes_remove_hook(symbol, hook);
}

static int add_hook(struct hook *hook)
{
    struct symbol *symbol = symbol_add(hook->symbol);
    if (!symbol)
        return fail(ENOMEM, "no memory to hook %s", hook->symbol);
    hook->bit = 0;
    if (hook->callers || hook->accept) {
        uint64_t taken = bits_taken(symbol);
        if (!(hook->bit = ~taken & (taken + 1)))
            return fail(ENOSPC, "%s has 64 hooks that choose their callers already", hook->symbol);
    }
    struct hook **place = &symbol->hooks;
    while (*place && (*place)->priority <= hook->priority)
        place = &(*place)->next;
    hook->next = *place;
    *place = hook;
    hook->entry = symbol;
    symbol->changed = true;
    int result = routes_add_hook(symbol, hook);
    if (result)
        remove_hook(hook);
    return result;
}

int hook_set(struct hook *hook, bool wanted)
{
    if (wanted && !hook->entry)
        return add_hook(hook);
    if (!wanted && hook->entry)
        remove_hook(hook);
    return 0;
}
