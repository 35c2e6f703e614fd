#include "monitor/hooks/unused.h"

#include "base/thread.h"
#include "monitor/control/update.h"
#include "patcher/lock.h"
#include "patcher/objects/imports.h"
#include "patcher/patcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Each search reads every import, and a tool may hook thousands of names that a program lacks. */
enum { MOST_SEARCHES = 32 };

static pid_t watched_process;

static bool is_unused(const reltap_hook *hook)
{
    for (size_t i = 0; i < hook->other_count; i++)
        if (hook->others[i].entry->imported)
            return false;
    return hook->hook.flags & HOOK_EXPECTED && !hook->hook.entry->imported &&
           !hook->hook.entry->warned;
}

static void search_imports(const struct image *image, const struct relocations *table,
                           struct unused_name *warning)
{
    for (const Elf64_Rela *r = table->first; image->symbols && r < table->end; r++) {
        const char *name = import_name(image, r);
        if (name)
            parse_nearest(&warning->nearest, warning->name, name);
    }
}

/* Whether `patch-audit run` started an ancestor of this process, and not this one. */
static bool is_descendant(void)
{
    const char *first = secure_getenv("RELTAP_RUN");
    return first && strtol(first, NULL, 10) != getpid();
}

void unused_find(const reltap_hook *hook, struct unused_name *warning)
{
    static unsigned searches;
    if (!is_unused(hook))
        return;
    hook->hook.entry->warned = true;
    *warning = (struct unused_name){
        .name = hook->hook.symbol,
        .session = {.name = hook->session->name, .options = hook->session->options}};
    bool defined = false, search = searches++ < MOST_SEARCHES;
    for (const struct object *object = objects_first(); search && object; object = object->next) {
        if (object_is_self(object))
            continue;
        defined |= image_find(&object->image, &(struct query){.name = warning->name}) != NULL;
        search_imports(&object->image, &object->image.plt, warning);
        search_imports(&object->image, &object->image.data, warning);
    }
    /* A job's helpers get its plugins too, and their standard error may be read as a result. They
     * speak only of what looks like a typing mistake. */
    if (hook->session->plugin && is_descendant() && (defined || !warning->nearest.name[0]))
        warning->name = NULL;
}

void unused_log(const struct unused_name *warning)
{
    const char *nearest = warning->nearest.name;
    if (warning->name)
        session_log(&warning->session, RELTAP_LOG_WARNING,
                    "no loaded object imported %s, so its hook saw no call%s%s%s", warning->name,
                    *nearest ? "; did you mean " : "", nearest, *nearest ? "?" : "");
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

/* Many programs close standard error in an exit handler, which runs before any destructor. */
static bool before_fclose(long arguments[7], const reltap_link *link, void *caller)
{
    if ((FILE *)arguments[0] == stderr)
        warn_at_exit();
    return false;
}

static void count_watched(int change)
{
    static struct hook closing = {.symbol = "fclose", BUILT_IN_HOOK(before_fclose, HOOK_GATE)};
    static int watched;
    watched += change;
    hook_set(&closing, watched > 0); /* without it the warning may be lost, and no more */
}

void unused_watch(reltap_hook *hook)
{
    if (!(hook->watched = hook->session->plugin && is_unused(hook)))
        return;
    STORE(watched_process, getpid(), RELAXED);
    count_watched(1);
    monitor_update();
}

void unused_unwatch(const reltap_hook *hook)
{
    if (hook->watched)
        count_watched(-1);
}
