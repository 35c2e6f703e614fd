#include "patcher/patcher.h"

#include "base/debug.h"
#include "base/error.h"
#include "base/thread.h"
#include "patcher/chains/routes.h"
#include "patcher/dlsym.h"
#include "patcher/gotcha.h"
#include "patcher/lock.h"
#include "patcher/objects/loader.h"
#include "patcher/sites.h"
#include "patcher/slots.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

/* Why new objects are being looked for. */
enum moment { AT_START, AT_RELRO, AT_INIT, AFTERWARDS };

static const struct observer *observer; /* NULL while stopped */
static bool any_unbound, unsettled;
static bool mended;   /* after a fork, and the observer has not been told */
static bool left_out; /* memory ran out before some object was listed */

static void drop(struct object *object, bool gone)
{
    observer->unloaded(object, gone);
    sites_forget(object);
    slots_forget(object);
    objects_remove(object);
    bool bound_to = routes_forget_unloaded();
    for (struct object *o = objects_first(); bound_to && o; o = o->next) {
        if (o->listed)
            slots_unbind_dead(o);
        any_unbound |= o->unbound;
    }
    unsettled = true;
}

static void drop_unlisted(void)
{
    for (struct object *object = objects_first(), *next; object; object = next) {
        next = object->next;
        if (!object->listed)
            drop(object, true);
    }
}

static bool is_late(const struct object *object, enum moment moment)
{
    /* Had its _init run, we would have heard of it then, unless it cannot see the shim. */
    if (moment == AT_INIT)
        return !object->image.has_init || object->abi.link_namespace;
    return moment == AFTERWARDS;
}

/* Tries again the slots with no definition, in the objects before `end`. */
static void bind_again(const struct object *end)
{
    bool any = false;
    for (struct object *object = objects_first(); object != end; object = object->next) {
        if (object->unbound)
            slots_update(object, SLOTS_ALL);
        any |= object->unbound;
        unsettled |= object->refused;
    }
    any_unbound = any;
}

static void take_in(enum moment moment, uintptr_t relro)
{
    bool blind = !sites_hear_unloading();
    if (blind) {
        objects_mark_unloaded();
        drop_unlisted();
    }
    struct object *before = objects_last();
    bool retrying = left_out;
    left_out = objects_add_new(relro, blind) || (left_out && moment == AT_RELRO);
    unsettled |= retrying || left_out;
    struct object *first_new = before ? before->next : objects_first();
    for (struct object *o = first_new; o; o = o->next) {
        o->started = moment == AT_START || moment == AFTERWARDS;
        gotcha_notice(o);
    }
    if (any_unbound && moment != AT_START)
        bind_again(first_new);
    if (!first_new || moment == AT_START)
        return;

    bool has_libc = false;
    for (struct object *o = first_new; o; o = o->next) {
        slots_update(o, SLOTS_ALL);
        any_unbound |= o->unbound;
        has_libc |= o->is_libc;
    }
    if (has_libc)
        sites_update();
    for (struct object *o = first_new; o; o = o->next) {
        sites_take_in(o);
        bool late = is_late(o, moment) || (retrying && moment != AT_RELRO);
        ADD(statistics.late_objects, late, RELAXED);
        observer->loaded(o, late);
    }
    unsettled = true;
}

static bool count_losses(void)
{
    size_t count = slots_take_losses();
    ADD(statistics.displaced, count, RELAXED);
    return count;
}

static void settle(void)
{
    if (count_losses())
        observer->displaced();
    if (mended) {
        mended = false;
        observer->disturbed(true, false);
    }
    if (!unsettled || !observer)
        return;
    unsettled = false;
    observer->settled();
}

static int update_slots(enum slots_scope scope)
{
    int outcome = 0;
    do {
        for (struct object *object = objects_first(); object; object = object->next) {
            int result = slots_update(object, scope);
            outcome = result ? result : outcome;
            any_unbound |= object->unbound;
        }
    } while (slots_need_second_pass());
    return outcome;
}

/* Takes back every overwritten slot, if it finds one. Interposers tend to write to every object, so
 * a look at a few mostly shows them, and costs no more as objects and hooks are added. */
static void take_back(bool look_everywhere)
{
    enum { FEW_OBJECTS = 16, FEW_PLACES = 512 };
    size_t objects = look_everywhere ? SIZE_MAX : FEW_OBJECTS;
    size_t places = look_everywhere ? SIZE_MAX : FEW_PLACES;
    const struct object *object = objects_first();
    for (; object && objects && !slots_count_overwritten(object, places); objects--)
        object = object->next;
    if (object && objects)
        update_slots(SLOTS_ALL);
}

/* Every change begins here. A child whose fork tore a change lists the objects anew, and takes up
 * the patches that it finds. */
static void mend_if_torn(void)
{
    if (!patcher_was_torn())
        return;
    slots_abandon();
    objects_abandon();
    chains_mend();
    if (!observer)
        return;
    take_in(AT_START, 0);
    routes_forget_unloaded();
    update_slots(SLOTS_ALL);
    sites_update();
    mended = true;
}

/* It takes no slot back, since that allocates, and an interposer's own malloc may be the one that
 * has called dlsym or dlclose. */
void patcher_catch_up(void)
{
    mend_if_torn();
    if (!observer)
        return;
    take_in(AFTERWARDS, 0);
    unsettled |= dlsym_escaped() != NULL;
    settle();
}

static int before_constructors(void *inside)
{
    mend_if_torn();
    if (!observer)
        return 0;
    /* Starting twice: it was unloaded unheard, and has come back to the same address. */
    struct object *object = objects_at(inside);
    if (object && object->started && !sites_hear_unloading()) {
        objects_mark_unloaded();
        object->listed = false;
        drop_unlisted();
    }
    take_in(AT_INIT, 0);
    if ((object = objects_at(inside)))
        object->started = true;
    take_back(false);
    settle();
    return 0;
}

static void on_starting(const void *inside)
{
    if (LOAD(observer, RELAXED) && !patcher_is_busy())
        patcher_locked(before_constructors, (void *)inside);
}

/* The loader makes these two calls with its lock held. */
static void on_loader_call(long number, const long *arguments)
{
    if (number == SYS_mprotect && (arguments[2] != PROT_READ || patcher_is_busy()))
        return;
    int saved_errno = errno;
    struct thread *self = thread_self();
    uint8_t was = own_calls_begin(self);
    patcher_lock();
    mend_if_torn();
    if (observer && number == SYS_mprotect)
        take_in(AT_RELRO, (uintptr_t)arguments[0]);
    struct object *object = number == SYS_munmap ? objects_at((void *)arguments[0]) : NULL;
    if (observer && object && object->extent.start == (uintptr_t)arguments[0])
        drop(object, false);
    patcher_unlock();
    own_calls_end(self, was);
    errno = saved_errno;
}

static int catch_up(void *unused)
{
    patcher_catch_up();
    return 0;
}

static int on_dlclose(void *handle, const reltap_link *link)
{
    bool idle = !patcher_is_busy();
    if (idle) /* which keeps loaded what a provisional binding has come to depend on */
        patcher_locked(catch_up, NULL);
    int result = ((int (*)(void *))link_next(link))(handle);
    if (!result && idle)
        patcher_locked(catch_up, NULL);
    return result;
}

static int check_sites(void *unused)
{
    patcher_catch_up();
    if (observer) {
        unsigned before = sites_count_diversions();
        bool uncovered = sites_update();
        observer->disturbed(uncovered, sites_count_diversions() != before);
    }
    return 0;
}

/* Other interposers call mprotect on libc's code as they finish patching or restoring it. */
static int on_mprotect(void *address, size_t length, int protection, const reltap_link *link)
{
    int result = ((int (*)(void *, size_t, int))link_next(link))(address, length, protection);
    if (!result && protection & PROT_EXEC && !(protection & PROT_WRITE) &&
        sites_lie_near(address, length) && !patcher_is_busy())
        patcher_locked(check_sites, NULL);
    return result;
}

static void around_gotcha(bool after);

/* A lone thread has made no call since GOTCHA wrote. */
static int take_back_from_gotcha(void *after)
{
    mend_if_torn();
    if (!observer)
        return 0;
    take_in(AFTERWARDS, 0);
    take_back(true);
    gotcha_set_hooks(true, around_gotcha);
    if (symbols_changed())
        update_slots(SLOTS_CHANGED);
    symbols_clear_changed();
    if (after && thread_is_alone())
        slots_take_losses();
    settle();
    return 0;
}

static void around_gotcha(bool after)
{
    if (!patcher_is_busy())
        patcher_locked(take_back_from_gotcha, (void *)after);
}

static int set_own_hooks(bool wanted, bool sites)
{
    static struct hook dlclose_hook = {.symbol = "dlclose", BUILT_IN_HOOK(on_dlclose, 1)};
    static struct hook mprotect_hook = {.symbol = "mprotect", BUILT_IN_HOOK(on_mprotect, 3)};
    sites_set_loader_listener(sites ? on_loader_call : NULL);
    int result = dlsym_set_hooks(wanted, patcher_catch_up);
    if (!result)
        result = hook_set(&dlclose_hook, wanted);
    if (!result)
        result = gotcha_set_hooks(wanted, around_gotcha);
    return result ? result : hook_set(&mprotect_hook, sites);
}

int patcher_start(const struct observer *new_observer, bool sites)
{
    if (!observer) {
        STORE(observer, new_observer, RELAXED);
        take_in(AT_START, 0);
        routes_forget_unloaded();
        if (left_out)
            return fail_with(ENOMEM, "no memory to list the loaded objects");
    }
    if (!objects_first())
        return fail_with(left_out ? ENOMEM : ENOTSUP, "cannot list the loaded objects");
    return set_own_hooks(true, sites);
}

int patcher_commit(void)
{
    int result = symbols_changed() ? update_slots(SLOTS_CHANGED) : 0;
    symbols_clear_changed();
    if (count_losses())
        observer->displaced();
    if (sites_are_stale())
        sites_update();
    return result;
}

bool patcher_repair(void)
{
    uint64_t before = slots_count_writes();
    update_slots(SLOTS_ALL);
    bool lost = count_losses();
    return sites_update() || lost || slots_count_writes() != before;
}

size_t patcher_count_overwritten(void)
{
    if (!patcher_try_lock())
        return 0;
    size_t count = 0;
    for (const struct object *object = objects_first(); object; object = object->next)
        if (sites_hear_unloading() || sys_readable((const void *)object->extent.start))
            count += slots_count_overwritten(object, SIZE_MAX);
    patcher_unlock();
    return count;
}

const char *patcher_problem(void)
{
    static char text[256];
    if (!observer)
        return NULL;
    if (left_out)
        return "memory ran out before every loaded object was hooked";
    if (!loader_shows_namespaces())
        return "this loader does not show its dlmopen namespaces";
    for (const struct object *object = objects_last(); object; object = object->previous) {
        if (!object->refused)
            continue;
        snprintf(text, sizeof text, "the slots of %s %s", object->abi.path,
                 object->refused == ENOMEM    ? "cannot be hooked for want of memory"
                 : object->refused == ENOTSUP ? "are kept unbound by LD_AUDIT (set LD_BIND_NOW=1)"
                                              : "cannot be written");
        return text;
    }
    if (!dlsym_escaped())
        return NULL;
    snprintf(text, sizeof text, "dlsym gave out %s unhooked, for want of memory", dlsym_escaped());
    return text;
}

void patcher_stop(void)
{
    set_own_hooks(false, false);
    patcher_commit();
    for (struct object *object; (object = objects_last());) {
        slots_forget(object);
        objects_remove(object);
    }
    STORE(observer, NULL, RELAXED);
}

static void *beneath(const void *function)
{
    const struct route *route = route_at(function);
    return route ? (void *)route->abi.original : NULL;
}

struct request {
    int (*function)(void *);
    void *argument;
};

static int catch_up_and_run(void *argument)
{
    const struct request *request = argument;
    patcher_catch_up();
    if (observer) {
        take_back(false);
        settle();
    }
    return request->function(request->argument);
}

int patcher_run(int (*function)(void *), void *argument)
{
    static struct shim_copy copy = {
        .size = sizeof copy, .starting = on_starting, .beneath = beneath};
    int result = patcher_join(&copy);
    return result ? result
                  : patcher_locked(catch_up_and_run, &(struct request){function, argument});
}
