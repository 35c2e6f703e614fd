#include "monitor/control/update.h"

#include "monitor/alloc/allocator.h"
#include "monitor/alloc/events.h"
#include "monitor/control/coverage.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/direct.h"
#include "monitor/sources/freed.h"
#include "monitor/sources/kernel.h"
#include "monitor/sources/reloc.h"
#include "monitor/sources/site.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"

#include <stdio.h>
#include <string.h>

static struct conditions now;
static int hook_users, hook_users_with_sites;
static bool sites_distrusted, needs_update;

const struct conditions *monitor_conditions(void)
{
    return &now;
}

void monitor_count_hook(unsigned sources, int change)
{
    hook_users += change;
    hook_users_with_sites += sources & RELTAP_SOURCE_SITE ? change : 0;
}

void monitor_distrust_sites(void)
{
    sites_distrusted = true;
}

static bool is_go(const struct object *object)
{
    return segments_have_note(&object->segments, "Go") ||
           image_find(&object->image, &(struct query){.name = "_cgo_topofstack"});
}

/* Valgrind runs its own translation of the code, and knows no userfaultfd. */
static bool under_valgrind(void)
{
    const struct link_map *map = objects_program();
    for (int i = 0; map && i < 4; i++, map = map->l_next) /* it is preloaded first */
        if (strstr(map->l_name, "/vgpreload_core-"))
            return true;
    return false;
}

static void announce_object(uint32_t type, const struct object *object, uint32_t flags)
{
    dispatch(&(reltap_event){.type = type,
                             .cause = RELTAP_CAUSE_LOADER,
                             .flags = flags,
                             .address = object->shown.address,
                             .length = object->shown.length});
}

static void on_loaded(const struct object *object, bool late)
{
    bool go = !now.go && is_go(object);
    if (go || object->refused || object->is_libc) {
        now.go |= go;
        now.unhooked = patcher_problem();
        if (now.site && (now.no_site = site_shortfall()))
            now.site = false;
        needs_update = true;
        coverage_review();
    }
    if (late && object->patch_count && now.releases && !now.site && !kernel_is_running())
        dispatch_gap(EVERYONE);
    announce_object(RELTAP_EVENT_LOAD, object, late ? RELTAP_FLAG_LATE : 0);
}

static void on_unloaded(const struct object *object, bool gone)
{
    announce_object(RELTAP_EVENT_UNLOAD, object, gone ? RELTAP_FLAG_LATE : 0);
    if (gone && !now.site)
        announce_object(RELTAP_EVENT_RELEASE, object, RELTAP_FLAG_LATE | RELTAP_FLAG_CONSERVATIVE);
    needs_update |= object->refused || object->is_libc;
}

static void on_settled(void)
{
    if (needs_update || !now.unhooked != !patcher_problem())
        monitor_update();
}

static void on_disturbed(bool uncovered, bool diverted)
{
    sites_distrusted &= !uncovered;
    monitor_update();
    /* Only the self-test can show that we hear this rival, and it is not safe to run here. */
    if (diverted && now.site)
        dispatch(&(reltap_event){.type = RELTAP_EVENT_COVERAGE_LOST});
    if (uncovered && !thread_is_alone())
        dispatch_gap(EVERYONE);
}

static const struct observer observer = {on_loaded, on_unloaded, on_settled, on_disturbed};

static unsigned sources_of(uint64_t set)
{
    unsigned sources = 0;
    for (; set; set &= set - 1)
        sources |= first_of(set)->sources;
    return sources;
}

static void survey_objects(void)
{
    now.go = false;
    now.unhooked = patcher_problem();
    for (const struct object *object = objects_first(); object; object = object->next)
        now.go |= is_go(object);
}

/* The sources that do not wait to see how others fare. */
static int start_hooks(unsigned sources, unsigned memory_sources)
{
    bool may_write = !under_valgrind();
    bool sanitized = thread_sanitizer_is_present();
    bool sites = may_write && !sanitized && memory_sources & RELTAP_SOURCE_SITE;
    int result = patcher_start(&observer, may_write && sources & RELTAP_SOURCE_SITE);
    if (!result)
        result = reloc_set(memory_sources);
    if (!result)
        result = allocation_events_set();
    site_set(sites);
    int committed = patcher_commit();

    now.no_site = !may_write  ? "valgrind does not run rewritten code"
                  : sanitized ? "ThreadSanitizer cannot run callbacks in a thread that is ending"
                  : !sites    ? "it is not among the sources asked for"
                  : sites_distrusted ? "another hooker keeps libc's calls from it"
                                     : site_shortfall();
    now.site = !now.no_site;
    survey_objects();
    return result ? result : committed;
}

static int start_fallbacks(unsigned sources)
{
    bool automatic = sources & SOURCES_AUTO && (!now.site || now.go);
    if (!(sources & RELTAP_SOURCE_KERNEL) && !automatic)
        now.no_kernel = "it is not among the sources asked for";
    else if (under_valgrind())
        now.no_kernel = "valgrind has no userfaultfd";
    else
        now.no_kernel = kernel_start();
    if (now.no_kernel)
        kernel_stop();
    now.freed = sources && (!now.site || allocator_is_opaque());
    int result = freed_set(now.freed), committed = patcher_commit();
    return result ? result : committed;
}

static void stop_everything(void)
{
    kernel_stop();
    freed_set(false);
    allocation_events_set();
    reloc_set(false);
    site_set(false);
    patcher_stop();
    now = (struct conditions){0};
    sites_distrusted = false;
}

int monitor_update(void)
{
    uint64_t everyone = 0, releases = listeners_to(RELTAP_EVENT_RELEASE);
    for (int i = 0; i < EVENT_TYPES; i++)
        everyone |= listeners[i];
    int result = 0;
    needs_update = false;
    direct_allow(false);
    if (sources_of(everyone) || hook_users) {
        now.releases = releases;
        result =
            start_hooks(sources_of(everyone) | (hook_users_with_sites ? RELTAP_SOURCE_SITE : 0),
                        sources_of(releases | listeners_to(RELTAP_EVENT_MAP)));
        int fallbacks = start_fallbacks(sources_of(releases & watchers));
        result = result ? result : fallbacks;
        direct_allow(true);
    } else {
        stop_everything();
    }
    coverage_review();
    return result;
}

void monitor_warn(const reltap_session *session)
{
    char no_site[256] = "", unhooked[256];
    patcher_lock();
    snprintf(unhooked, sizeof unhooked, "%s", now.unhooked ? now.unhooked : "");
    if (now.releases && now.no_site && session->sources & RELTAP_SOURCE_SITE)
        snprintf(no_site, sizeof no_site, "%s", now.no_site);
    patcher_unlock();
    if (unhooked[0])
        session_log(session, RELTAP_LOG_WARNING, "%s", unhooked);
    if (no_site[0])
        session_log(session, RELTAP_LOG_WARNING, "the site source is off: %s", no_site);
}
