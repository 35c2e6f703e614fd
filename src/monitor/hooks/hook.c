#include "monitor/hooks/hook.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/memory_calls.h"
#include "base/thread.h"
#include "monitor/control/update.h"
#include "monitor/hooks/aliases.h"
#include "monitor/hooks/loader_bypass.h"
#include "monitor/hooks/unused.h"
#include "patcher/chains/exact.h"
#include "patcher/objects/loader.h"
#include "patcher/objects/scope.h"
#include "patcher/patcher.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

/* One adding or removing of a hook. */
struct change {
    reltap_hook *hook;
    uint64_t flags;
    bool keep_loaded; /* the object that holds the hook's function, which is not kept yet */
    struct unused_name warning;
};

static unsigned flags_for(const char *name)
{
    return is_interposers_target(name) ? HOOK_UNLISTED : 0;
}

static int make_others(reltap_hook *hook, uint64_t flags)
{
    const char *name = hook->hook.symbol;
    struct alias aliases[MAX_ALIASES];
    size_t count = flags & RELTAP_HOOK_ALIASES ? aliases_of(name, aliases) : 0;
    bool bypass = hook->hook.words != HOOK_FRAME && loader_allocates_with(name);
    int result = bypass ? monitor_update() : 0; /* which lists the objects */
    bypass = bypass && !result && loader_calls_through_slot(name);
    if (result || (!count && !bypass))
        return result;
    if (!(hook->others = calloc(count + bypass, sizeof *hook->others)))
        return fail_with(ENOMEM, "no memory for a hook");
    hook->other_count = count + bypass;
    for (size_t i = 0; i < count; i++) {
        hook->others[i] = hook->hook;
        hook->others[i].symbol = aliases[i].name;
        hook->others[i].adapter = aliases[i].adapter;
        hook->others[i].flags = flags_for(aliases[i].name);
    }
    if (bypass)
        hook->others[count] = loader_bypass(name);
    return 0;
}

static int set_variable(struct hook *hook)
{
    int result = monitor_update(); /* which lists the objects */
    if (result)
        return result;
    const struct query query = {.name = hook->symbol, .newest = true};
    return exact_take(hook, scope_find(objects_first(), &query));
}

static void take_out(reltap_hook *hook)
{
    exact_give_back(hook->hook.exact);
    hook_set(&hook->hook, false);
    for (size_t i = 0; i < hook->other_count; i++)
        hook_set(&hook->others[i], false);
    free(hook->others);
    monitor_count_hook(hook->session->sources, -1);
    monitor_update();
}

static int uninstall(void *argument)
{
    struct change *change = argument;
    unused_find(change->hook, &change->warning);
    take_out(change->hook);
    return 0;
}

static int install(void *argument)
{
    struct change *change = argument;
    reltap_hook *hook = change->hook;
    monitor_count_hook(hook->session->sources, 1);
    int result = hook->hook.variable ? set_variable(&hook->hook) : 0;
    if (!result)
        result = make_others(hook, change->flags);
    for (size_t i = 0; i < hook->other_count && !result; i++)
        result = hook_set(&hook->others[i], true);
    if (result || (result = hook_set(&hook->hook, true)) || (result = monitor_update())) {
        take_out(hook);
        return result;
    }
    /* Nothing tells us when the last thread has left a typed hook. Keeping an object searches all
     * its symbols, so a run of hooks from one object does it once. */
    static uintptr_t last_kept;
    const struct object *object = objects_at((void *)hook->hook.function);
    change->keep_loaded = object && object->extent.start != last_kept && !object_is_self(object);
    if (change->keep_loaded)
        last_kept = object->extent.start;
    unused_watch(hook);
    return 0;
}

int hook_install(reltap_session *session, reltap_hook *hook, uint64_t flags,
                 void (*end)(struct owned *))
{
    struct hook *inner = &hook->hook;
    if (flags & ~(uint64_t)(RELTAP_HOOK_ALIASES | RELTAP_HOOK_OPTIONAL)) {
        fail(EINVAL, "cannot hook %s: flags %#jx are not known", inner->symbol, (uintmax_t)flags);
        return -EINVAL;
    }
    if (!session->sources) {
        fail(EPERM, "cannot hook %s: the sources are set to none (see RELTAP_SOURCES)",
             inner->symbol);
        return -EPERM;
    }
    if (!(inner->symbol = intern(inner->symbol)) ||
        (inner->callers && !(inner->callers = intern(inner->callers)))) {
        fail_with(ENOMEM, "no memory for a hook");
        return -ENOMEM;
    }
    inner->owner = session->name;
    inner->flags = flags_for(inner->symbol) | (flags & RELTAP_HOOK_OPTIONAL ? 0 : HOOK_EXPECTED);
    *hook = (reltap_hook){.session = session, .hook = *inner};
    struct change change = {.hook = hook, .flags = flags};
    int result = patcher_run(install, &change);
    if (result)
        return result;
    if (change.keep_loaded) {
        uint8_t was = own_calls_begin(thread_self());
        loader_keep_loaded((void *)inner->function);
        own_calls_end(thread_self(), was);
    }
    session_own(session, &hook->owned, end);
    monitor_warn(session);
    return 0;
}

void hook_uninstall(reltap_hook *hook)
{
    struct change change = {.hook = hook};
    patcher_run(uninstall, &change);
    unused_log(&change.warning);
}

static void end_typed_hook(struct owned *owned)
{
    reltap_hook *hook = CONTAINER(owned, reltap_hook, owned);
    hook_uninstall(hook);
    free(hook);
}

static int check_options(const reltap_hook_options *options)
{
    if (!options->symbol || !*options->symbol)
        return fail_with(EINVAL, "reltap_add_hook: the options name no symbol");
    if (!options->function)
        return fail(EINVAL, "reltap_add_hook: the options give no function for %s",
                    options->symbol);
    if (options->words > MAX_WORDS && options->words != RELTAP_HOOK_VARIADIC)
        return fail(EINVAL, "reltap_add_hook: words is %u for %s, and at most %d can be passed on",
                    options->words, options->symbol, MAX_WORDS);
    return 0;
}

int reltap_add_hook(reltap_session *session, const reltap_hook_options *given, reltap_hook **out)
{
    reltap_hook_options options;
    int result = check_call(session, __func__);
    if (!result)
        result = struct_read(&options, sizeof options, given, "reltap_hook_options");
    if (!result && options.next)
        options.words = RELTAP_HOOK_VARIADIC;
    if (result || (result = check_options(&options)))
        return result;
    reltap_hook *hook = malloc(sizeof *hook);
    if (!hook)
        return fail_with(ENOMEM, "no memory for a hook");
    hook->hook = (struct hook){.symbol = options.symbol,
                               .function = options.function,
                               .words = options.words,
                               .priority = options.priority,
                               .data = options.data,
                               .variable = options.next,
                               .callers = options.callers,
                               .accept = options.accept,
                               .accept_data = options.data};
    if ((result = hook_install(session, hook, options.flags, end_typed_hook))) {
        free(hook);
        return result;
    }
    if (out)
        *out = hook;
    return 0;
}

int reltap_remove_hook(reltap_hook *hook)
{
    return session_end(hook ? &hook->owned : NULL, __func__);
}
