#include "monitor/control/update.h"

#include "monitor/alloc/events.h"
#include "monitor/alloc/protect.h"
#include "monitor/control/coverage.h"
#include "monitor/control/fork.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/evidence.h"
#include "monitor/sources/kernel_ranges.h"
#include "monitor/sources/mappings.h"
#include "monitor/sources/selftest.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"
#include "patcher/sites.h"

#include <stdio.h>
#include <string.h>

static struct demand demand;
static int hook_users, hook_users_with_sites;
static bool needs_update, all_hooked;

void monitor_count_hook(unsigned asked, int change)
{
    hook_users += change;
    hook_users_with_sites += asked & RELTAP_SOURCE_SITE ? change : 0;
}

static bool under_valgrind(void)
{
    const struct link_map *map = objects_program();
    for (int i = 0; map && i < 4; i++, map = map->l_next) /* it is preloaded first */
        if (strstr(map->l_name, "/vgpreload_core-"))
            return true;
    return false;
}

void announce_object(uint32_t type, const struct object *object, uint32_t flags, uint64_t among)
{
    dispatch_among(&(reltap_event){.type = type,
                                   .cause = RELTAP_CAUSE_LOADER,
                                   .flags = flags,
                                   .address = object->abi.address,
                                   .length = object->abi.length},
                   among);
}

/* The kernel source hears a release that no other does, and there may be an mmap like it. Objects
 * are searched for system calls only once something may cache, and could map unheard before. */
static void review(void)
{
    static bool searched;
    const unsigned ways = RELTAP_WAY_IMPORTED | RELTAP_WAY_LIBC;
    if (demand.caches && !searched)
        mappings_doubt();
    searched = demand.caches;
    mappings_set_heard((demand.heard & ways) == ways && !inline_calls_escape() &&
                       !kernel_is_running());
    coverage_review(&demand);
}

static void on_loaded(const struct object *object, bool late)
{
    process_hear_forks_of(object);
    if (evidence_lies_in(object) || object->refused || object->is_libc) {
        demand.evidence = evidence_find();
        demand.heard = coverage_ask(false);
        coverage_ask(true);
        needs_update = true;
        review();
    }
    if (late && listeners_to(RELTAP_EVENT_RELEASE) &&
        (sites_are_active_in(object) ||
         (object->patch_count && !(coverage_latest(true)->ways & RELTAP_WAY_LIBC))))
        dispatch_gap(EVERYONE);
    needs_update |= allocation_events_need_update(object);
    announce_object(RELTAP_EVENT_LOAD, object, late ? RELTAP_FLAG_LATE : 0, EVERYONE);
}

static void on_unloaded(const struct object *object, bool gone)
{
    announce_object(RELTAP_EVENT_UNLOAD, object, gone ? RELTAP_FLAG_LATE : 0, EVERYONE);
    if (gone && !(demand.heard & RELTAP_WAY_LIBC))
        announce_object(RELTAP_EVENT_RELEASE, object, RELTAP_FLAG_LATE | RELTAP_FLAG_CONSERVATIVE,
                        EVERYONE);
    needs_update |= object->sites.missed.why || object->refused || object->is_libc;
}

static void on_settled(void)
{
    if (needs_update || all_hooked != !patcher_problem())
        monitor_update();
}

static void on_disturbed(bool uncovered, bool diverted)
{
    if (uncovered)
        site_trust_again();
    monitor_update();
    /* Only the self-test can show that we hear this interposer, and it is not safe to run here. */
    if (diverted && demand.heard & RELTAP_WAY_LIBC)
        dispatch(&(reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST});
    if (uncovered && !thread_is_alone())
        dispatch_gap(EVERYONE);
}

static void on_displaced(void)
{
    dispatch_loss(listeners_to(RELTAP_EVENT_RELEASE));
}

static const struct observer observer = {on_loaded, on_unloaded, on_settled, on_disturbed,
                                         on_displaced};

static unsigned sources_of(uint64_t set)
{
    unsigned asked = 0;
    for (; set; set &= set - 1)
        asked |= first_of(set)->sources;
    return asked;
}

/* Returns `result`, or if that is 0 the first error. */
static int set_sources(bool fallbacks, int result)
{
    for (size_t i = 0; i < SOURCES; i++) {
        int outcome = sources[i]->fallback == fallbacks ? sources[i]->set(&demand) : 0;
        result = result ? result : outcome;
    }
    int committed = patcher_commit();
    unsigned heard = coverage_ask(fallbacks);
    if (!fallbacks) {
        demand.heard = heard;
        demand.evidence = demand.sources ? evidence_find() : NULL;
    }
    return result ? result : committed;
}

int monitor_update(void)
{
    process_notice_fork();
    selftest_end();
    uint64_t everyone = 0, releases = listeners_to(RELTAP_EVENT_RELEASE);
    for (int i = 0; i < EVENT_TYPES; i++)
        everyone |= listeners[i];
    unsigned asked = sources_of(everyone) | (hook_users_with_sites ? RELTAP_SOURCE_SITE : 0);
    bool runs = asked || hook_users, valgrind = runs && under_valgrind();
    bool was_running = objects_first();
    int result = runs ? patcher_start(&observer, asked & RELTAP_SOURCE_SITE && !valgrind) : 0;
    int allocations = allocation_events_set(), protections = protect_events_set();
    allocations = allocations ? allocations : protections;
    for (const struct object *o = was_running ? NULL : objects_first(); o; o = o->next)
        process_hear_forks_of(o);

    needs_update = false;
    demand = (struct demand){.sources = sources_of(releases | listeners_to(RELTAP_EVENT_MAP)),
                             .watchers = sources_of(releases & watchers),
                             .valgrind = valgrind};
    for (uint64_t set = releases; set; set &= set - 1)
        demand.caches |= first_of(set)->may_cache;
    /* Stopping goes in the other order, so that no thread of ours is left when sites are restored.
     */
    result = set_sources(!demand.sources, result ? result : allocations);
    result = set_sources(!!demand.sources, result);
    all_hooked = !patcher_problem();
    if (!runs)
        patcher_stop();
    review();
    return result;
}

void monitor_warn(const reltap_session *session)
{
    for (size_t i = 0; i < SOURCES; i++) {
        if (sources[i]->fallback || !(session->sources & sources[i]->bit))
            continue;
        char why[256] = "";
        patcher_lock();
        if (hearing[i].why_not && hearing[i].why_not != source_not_asked_for)
            snprintf(why, sizeof why, "%s", hearing[i].why_not);
        patcher_unlock();
        if (!*why)
            continue;
        if (sources[i] == &reloc_source) /* it is never off */
            session_log(session, RELTAP_LOG_WARNING, "%s", why);
        else
            session_log(session, RELTAP_LOG_WARNING, "the %s source is off: %s", sources[i]->name,
                        why);
    }
}
