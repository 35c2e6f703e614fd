#include "monitor/hooks/hook.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/sys.h"
#include "monitor/control/update.h"
#include "monitor/sources/reloc.h"
#include "patcher/patcher.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

static int take_out(void *argument)
{
    reltap_hook *hook = argument;
    hook_set(&hook->hook, false);
    monitor_count_hook(hook->sources, -1);
    return monitor_update();
}

static int put_in(void *argument)
{
    reltap_hook *hook = argument;
    monitor_count_hook(hook->sources, 1);
    int result = hook_set(&hook->hook, true);
    if (!result)
        result = monitor_update();
    if (result)
        take_out(hook);
    return result;
}

int hook_install(reltap_session *session, reltap_hook *hook, void (*end)(struct owned *))
{
    struct hook *inner = &hook->hook;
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
    inner->flags = reloc_is_rivals_target(inner->symbol) ? HOOK_UNLISTED : 0;
    hook->sources = session->sources;
    int result = patcher_run(put_in, hook);
    if (!result) {
        session_own(session, &hook->owned, end);
        monitor_warn(session);
    }
    return result;
}

void hook_uninstall(reltap_hook *hook)
{
    patcher_run(take_out, hook);
}

/* Nothing tells us when the last thread has left a typed hook. */
static void keep_loaded(reltap_function function)
{
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr1((void *)function, &info, (void **)&map, RTLD_DL_LINKMAP) || !map->l_name[0])
        return;
    void *handle = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (handle)
        dlclose(handle);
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
    if (options->flags & ~RELTAP_HOOK_ALIASES)
        return fail(EINVAL, "reltap_add_hook: flags %#x are not known", options->flags);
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
                               .callers = options.callers,
                               .accept = options.accept,
                               .accept_data = options.data};
    if ((result = hook_install(session, hook, end_typed_hook))) {
        free(hook);
        return result;
    }
    keep_loaded(options.function);
    if (out)
        *out = hook;
    return 0;
}

int reltap_remove_hook(reltap_hook *hook)
{
    return session_end(hook ? &hook->owned : NULL, __func__);
}
