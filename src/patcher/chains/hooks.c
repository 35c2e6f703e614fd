#include "patcher/chains/hooks.h"

#include "base/error.h"
#include "patcher/chains/routes.h"

#include <errno.h>

static void remove_hook(struct hook *hook)
{
    struct symbol *symbol = hook->entry;
    struct hook **place = &symbol->hooks;
    while (*place != hook)
        place = &(*place)->next;
    hook->entry = NULL;
    STORE(*place, hook->next, RELEASE);
    symbol_mark_changed(symbol);
    routes_remove_hook(symbol, hook);
}

static int add_hook(struct hook *hook)
{
    struct symbol *symbol = symbol_add(hook->symbol);
    if (!symbol)
        return fail(ENOMEM, "no memory to hook %s", hook->symbol);
    hook->bit = 0;
    if (hook->callers || hook->accept) {
        uint64_t taken = symbol_choosers(symbol);
        if (!(hook->bit = ~taken & (taken + 1)))
            return fail(ENOSPC, "%s has 64 hooks that choose their callers already", hook->symbol);
    }
    hook->next = symbol->hooks;
    hook->added = routes_tick();
    STORE(symbol->hooks, hook, RELEASE);
    STORE(hook->entry, symbol, RELEASE);
    symbol_mark_changed(symbol);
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

void chains_mend(void)
{
    for (struct symbol *symbol = symbol_first(); symbol; symbol = symbol->next) {
        for (struct hook *hook = symbol->hooks; hook; hook = hook->next)
            hook->entry = symbol;
        routes_mend(symbol);
    }
    symbols_mark_all_changed();
}
