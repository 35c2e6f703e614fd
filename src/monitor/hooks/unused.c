#include "monitor/hooks/unused.h"

#include "base/thread.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"

#include <stdlib.h>
#include <unistd.h>

static pid_t watched_process;

static bool is_unused(const reltap_hook *hook)
{
    for (size_t i = 0; i < hook->other_count; i++)
        if (hook->others[i].entry->imported)
            return false;
    return hook->hook.flags & HOOK_EXPECTED && !hook->hook.entry->imported &&
           !hook->hook.entry->warned;
}

static bool is_defined(const char *name)
{
    const struct object *object = objects_first();
    while (object && !image_find(&object->image, &(struct query){.name = name}))
        object = object->next;
    return object;
}

/* A job's helpers get its plugins too, and their standard error may be read as a result. */
static bool is_helper_of_run(void)
{
    const char *command = secure_getenv("RELTAP_RUN");
    return command && strtol(command, NULL, 10) != getpid();
}

void unused_find(const reltap_hook *hook, struct unused_name *warning)
{
    if (!is_unused(hook) || (hook->session->plugin && is_helper_of_run()) ||
        is_defined(hook->hook.symbol))
        return;
    hook->hook.entry->warned = true;
    *warning = (struct unused_name){
        .name = hook->hook.symbol,
        .session = {.name = hook->session->name, .options = hook->session->options}};
}

void unused_log(const struct unused_name *warning)
{
    if (warning->name)
        session_log(&warning->session, RELTAP_LOG_WARNING,
                    "no loaded object defines %s, so its hook saw no call", warning->name);
}

struct walk {
    const struct symbol *last; /* that was looked at */
    struct unused_name warning;
};

static int find_next(void *argument)
{
    struct walk *walk = argument;
    walk->warning.name = NULL;
    while (!walk->warning.name && (walk->last = walk->last ? walk->last->next : symbol_first())) {
        for (const struct hook *inner = walk->last->hooks; inner; inner = inner->next) {
            const reltap_hook *hook = CONTAINER(inner, reltap_hook, hook);
            if (inner->flags & HOOK_EXPECTED && hook->session->plugin)
                unused_find(hook, &walk->warning);
        }
    }
    return walk->warning.name != NULL;
}

/* Only for plugins: a program that exits with a session open may have destroyed its log. A forked
 * child leaves the warning to its parent. */
__attribute__((destructor)) static void warn_at_exit(void)
{
    pid_t watched = LOAD(watched_process, RELAXED);
    const struct thread *self = watched && watched == getpid() ? thread_self() : NULL;
    if (!self || thread_in_callback(self) || patcher_is_busy())
        return;
    for (struct walk walk = {0}; patcher_run(find_next, &walk) > 0;)
        unused_log(&walk.warning);
}

void unused_watch(const reltap_hook *hook)
{
    if (hook->session->plugin && is_unused(hook))
        STORE(watched_process, getpid(), RELAXED);
}
