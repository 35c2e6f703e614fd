#include "patcher/chains/symbols.h"

#include "base/intern.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Symbols are only ever pushed onto a bucket, with release order, so a search needs no lock. */
static struct symbol *buckets[4096], *symbols, *changed;

/* Every symbolic relocation of every object is looked up here, and nearly all are of no concern.
 * This says from a name's first letters whether the rest need be read. */
static bool starts_seen[4096];

static bool *start_seen(const char *name)
{
    size_t hash = 0;
    for (int i = 0; i < 4 && name[i]; i++)
        hash = hash * 31 + (unsigned char)name[i];
    return &starts_seen[hash % COUNT(starts_seen)];
}

/* FNV-1a. */
size_t name_hash(const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return hash;
}

struct symbol *symbol_find(const char *name)
{
    if (!LOAD(*start_seen(name), RELAXED))
        return NULL;
    struct symbol *symbol = LOAD(buckets[name_hash(name) % COUNT(buckets)], ACQUIRE);
    while (symbol && strcmp(symbol->name, name) != 0)
        symbol = symbol->next_in_bucket;
    return symbol;
}

struct symbol *symbol_add(const char *name)
{
    struct symbol *symbol = symbol_find(name);
    if (symbol || !(name = intern(name)) || !(symbol = malloc(sizeof *symbol)))
        return symbol;
    struct symbol **bucket = &buckets[name_hash(name) % COUNT(buckets)];
    *symbol = (struct symbol){.next = symbols, .next_in_bucket = *bucket, .name = name};
    STORE(*start_seen(name), true, RELAXED);
    STORE(symbols, symbol, RELEASE);
    STORE(*bucket, symbol, RELEASE);
    return symbol;
}

struct symbol *symbol_first(void)
{
    return symbols;
}

struct symbol *symbols_changed(void)
{
    return changed;
}

void symbols_clear_changed(void)
{
    for (; changed; changed = changed->next_changed)
        changed->changed = false;
}

void symbol_mark_changed(struct symbol *symbol)
{
    if (symbol->changed)
        return;
    symbol->changed = true;
    symbol->next_changed = changed;
    changed = symbol;
}

void symbols_mark_all_changed(void)
{
    for (struct symbol *symbol = changed = symbols; symbol; symbol = symbol->next) {
        symbol->changed = true;
        symbol->next_changed = symbol->next;
    }
}

unsigned symbol_flags(const struct symbol *symbol)
{
    unsigned flags = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next)
        flags |= hook->flags;
    return flags;
}

uint64_t symbol_choosers(const struct symbol *symbol)
{
    uint64_t bits = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next)
        bits |= hook->bit;
    return bits;
}

static bool chooses(const struct hook *hook, const reltap_object *caller)
{
    const char *slash = strrchr(caller->path, '/');
    if (hook->callers && fnmatch(hook->callers, caller->path, 0) &&
        (!slash || fnmatch(hook->callers, slash + 1, 0)))
        return false;
    return !hook->accept || hook->accept(caller, hook->accept_data);
}

bool symbol_wants(struct symbol *symbol, const reltap_object *caller, uint64_t *chosen)
{
    bool everyone = false;
    symbol->imported = true;
    *chosen = 0;
    for (const struct hook *hook = symbol->hooks; hook; hook = hook->next) {
        if (!hook->bit)
            everyone = true;
        else if (chooses(hook, caller))
            *chosen |= hook->bit;
    }
    return everyone || *chosen;
}
