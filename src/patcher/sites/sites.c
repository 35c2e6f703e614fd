#include "patcher/sites.h"

#include "base/debug.h"
#include "base/foreign_thread.h"
#include "base/kernel.h"
#include "base/memory_calls.h"
#include "base/proc.h"
#include "base/thread.h"
#include "patcher/sites/discover.h"
#include "patcher/sites/rewrite.h"
#include "patcher/sites/stubs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

bool site_numbers[1 << 16];

static site_fn *handler, *handle = site_call; /* `handle` is never NULL */
static void (*listener)(long number, const long *arguments);
static bool stale,
    calls_changed; /* since the last update: anything, and what glibc is searched for */
static bool denied, hears_unloading, everywhere;
static unsigned diversions;
static struct span libc_extent;
static char problem[200];

static bool is_for_listener(bool in_loader, long number)
{
    return in_loader && (number == SYS_mprotect || number == SYS_munmap);
}

static bool is_wanted(const struct site *site, const struct object *object)
{
    return (listener && is_for_listener(site->in_loader, site->abi.number)) ||
           (handler && (everywhere || object->sites.essential) &&
            (site->varies || site_numbers[site->abi.number]));
}

__attribute__((noinline)) static long enter_from_loader(const struct site *site, const long *a)
{
    void (*tell)(long, const long *) = LOAD(listener, ACQUIRE);
    if (tell && is_for_listener(true, site_number(a)))
        tell(site_number(a), a);
    return LOAD(handle, ACQUIRE)(site, a);
}

static long enter(const struct site *site, const long *arguments)
{
    if (unlikely(site->in_loader))
        return enter_from_loader(site, arguments);
    return LOAD(handle, ACQUIRE)(site, arguments);
}

long site_entered(const struct site *site, long arguments[7])
{
    long result = unlikely(thread_is_foreign()) ? SITE_DEFERRED : enter(site, arguments);
    return unlikely(result == SITE_DEFERRED) ? stub_defer_call(site, arguments) : result;
}

/* A copy of ABI 1.0 passes the number only in syscall(). Elsewhere it can lie only on a jump that
 * has replaced the loading of the number, so the number is the site's own. */
static long enter_from_above(const struct site *site, const long *a)
{
    bool is_passed = site->varies || site->hop.length;
    const long all[7] = {a[0], a[1], a[2], a[3], a[4], a[5], is_passed ? a[6] : site->abi.number};
    long result = enter(site, all);
    return result == SITE_DEFERRED ? site_call(site, all) : result;
}

const struct site *site_serving(const void *function)
{
    const struct site *site = all_sites;
    while (site && (site->function != function || !site->reached))
        site = site->next;
    return site;
}

bool sites_lie_near(const void *address, size_t length)
{
    return (uintptr_t)address < LOAD(libc_extent.end, RELAXED) &&
           (uintptr_t)address + length > LOAD(libc_extent.start, RELAXED);
}

static bool is_denial(int error)
{
    return error == -EACCES || error == -EPERM;
}

static bool is_for_io_uring(long number)
{
    return number == SYS_io_uring_setup || number == SYS_io_uring_enter;
}

static void describe(char *text, size_t size, const struct object *object,
                     const struct missed_call *missed)
{
    const char *file = object->image.soname[0] ? object->image.soname : object->abi.path;
    const char *name = missed->number == SYS_mprotect   ? "mprotect"
                       : call_is_memory(missed->number) ? memory_call_name(missed->number)
                                                        : "system call";
    if (!missed->address)
        snprintf(text, size, "%s is not searched: %s", file, missed->why);
    else
        snprintf(text, size, "the %s at %s+%#lx is not redirected: %s%s%s", name, file,
                 (unsigned long)((uintptr_t)missed->address - object->abi.bias),
                 is_denial(missed->error) ? "writing code is denied (MDWE, SELinux or mseal?)"
                                          : missed->why,
                 missed->error ? ": " : "", missed->error ? strerror(-missed->error) : "");
}

static void complain(struct object *object, struct missed_call missed)
{
    bool essential = object->sites.essential;
    denied |= essential && is_denial(missed.error);
    /* liburing releases only the rings that it has mapped itself. */
    if (call_is_memory(missed.number) && !strncmp(object->image.soname, "liburing", 8))
        return;
    if (essential && missed.number != SITE_ANY && !is_for_io_uring(missed.number)) {
        if (!problem[0])
            describe(problem, sizeof problem, object, &missed);
    } else if (!object->sites.missed.why) {
        object->sites.missed = missed;
    }
}

const char *sites_missed_elsewhere(void)
{
    static char text[sizeof problem];
    const struct object *object = everywhere && !denied ? objects_first() : NULL;
    while (object && !object->sites.missed.why)
        object = object->next;
    if (object)
        describe(text, sizeof text, object, &object->sites.missed);
    return object ? text : NULL;
}

static struct numbers numbers_of(bool (*wants)(long number))
{
    struct numbers set = {0};
    for (size_t i = 0; i < MEMORY_CALLS; i++)
        if (wants(memory_calls[i].number))
            numbers_add(&set, memory_calls[i].number);
    return set;
}

bool sites_exist_in(const struct object *object, bool (*wants)(long number))
{
    struct numbers wanted = numbers_of(wants);
    return discover_any(object, &wanted);
}

const void *sites_diversion(const struct object *object, const void *function)
{
    const void *target = arch_diverted_to(function, &object->extent);
    return target && !stub_site(target) ? target : NULL;
}

bool sites_are_active_in(const struct object *object)
{
    for (const struct site *site = all_sites; site; site = site->next)
        if (site->abi.active && objects_at(site->function) == object)
            return true;
    return false;
}

/* An object need be searched only once for the same calls. */
static void discover(struct object *object, bool again)
{
    if (object->sites.searched && !again && object->sites.missed.error != -ENOMEM)
        return;
    object->sites.searched = true;
    object->sites.missed.why = NULL;
    object->sites.missed.error = 0;
    struct numbers wanted = {0};
    for (long number = 0; handler && number < SYSTEM_CALLS; number++)
        if (site_numbers[number])
            numbers_add(&wanted, number);
    if (listener && object_is_loader(object)) {
        numbers_add(&wanted, SYS_mprotect);
        numbers_add(&wanted, SYS_munmap);
    }
    discover_sites(object, &wanted, complain);
}

static void discover_essential(struct object *object, bool again)
{
    again |= !object->sites.essential;
    object->sites.essential = true;
    discover(object, again);
}

/* A goroutine's stack is too small for a callback. A sanitizer's runtime maps memory in threads
 * that can run no instrumented code, and the blocks that it frees are reported in its place.
 * Another copy of reltap makes only the calls that it has heard, and those for its own pages. */
static bool is_left_alone(const struct object *object)
{
    return object->is_go || object->extent.start == getauxval(AT_SYSINFO_EHDR) ||
           image_find(&object->image, &(struct query){.name = "__sanitizer_set_report_path"}) ||
           !strncmp(object->image.soname, "libreltap.so", 12);
}

static void discover_other(struct object *object)
{
    if (object->sites.essential)
        return;
    if (!everywhere || denied)
        object->sites.searched = false;
    else if (object->sites.searched || !is_left_alone(object))
        discover(object, false);
}

/* An interposer that has taken over one of libc's functions makes the system call in its place.
 * Most go through syscall(), whose slot is hooked, but some have an instruction of their own. */
static void discover_interposers(const struct object *libc, bool again)
{
    static const void *targets[MEMORY_CALLS + 1];
    struct object *last = NULL;
    for (size_t i = 0; i < COUNT(targets); i++) {
        const char *name = i < MEMORY_CALLS ? memory_calls[i].name : "sbrk";
        const void *function = image_function_named(&libc->image, name);
        const void *target = function ? sites_diversion(libc, function) : NULL;
        diversions += target && target != targets[i];
        targets[i] = target;
        struct object *interposer = target ? objects_at(target) : NULL;
        if (interposer && interposer != last && interposer != libc && !object_is_self(interposer))
            discover_essential(last = interposer, again);
    }
}

unsigned sites_count_diversions(void)
{
    return diversions;
}

/* Unlike site_on_top, this needs no system call. */
static bool is_on_top(const struct site *site)
{
    return arch_decode_jump(site->abi.address, SITE_BYTES) == site->abi.stub;
}

static bool jump_leads_to(const struct site *site)
{
    const struct site *top = is_on_top(site) ? site : site_on_top(site->abi.address);
    while (top && top != site)
        top = top->below;
    return top;
}

static bool has_hop_in_place(const struct site *site)
{
    return site->hop.length && arch_decode_jump(site->call, CALL_BYTES) == site->abi.address;
}

static int write_jump(const struct object *object, struct window *window,
                      const reltap_debug_site *place, const void *target)
{
    uint8_t bytes[SITE_BYTES];
    arch_encode_jump(bytes, place->length, place->address, target);
    return rewrite_code(object, window, place->address, bytes, place->length);
}

static bool has_one_thread(void)
{
    return thread_is_alone() || proc_stat_field(STAT_THREADS) == 1;
}

/* Elsewhere than in glibc, an interposer that has diverted a function may still run the rest. */
static bool is_diverted(const struct site *site, const struct object *object)
{
    return (object->is_libc || site->in_loader) && sites_diversion(object, site->function);
}

static bool has_foreign_bytes(const struct site *site, const struct site *top, bool needs_hop)
{
    const uint8_t *jump = site->abi.address;
    size_t run = site_run_length(site);
    return (!top && memcmp(jump, site->original, SITE_BYTES) != 0) ||
           (run > SITE_BYTES &&
            memcmp(jump + SITE_BYTES, site->run + SITE_BYTES, run - SITE_BYTES) != 0) ||
           (needs_hop && memcmp(site->call, site->original_call, CALL_BYTES) != 0);
}

/* Returns whether it wrote anything. The jump goes in before the hop that leads to it. */
static bool redirect(struct site *site, struct object *object, struct window *window)
{
    bool needs_jump = !jump_leads_to(site), needs_hop = site->hop.length && !has_hop_in_place(site);
    site->abi.active = site->hop.active = !needs_jump && !needs_hop;
    if (site->abi.active || is_diverted(site, object))
        return false;
    struct site *top = site_on_top(site->abi.address);
    struct missed_call missed = {.number = site->abi.number, .address = site->call};
    if (has_foreign_bytes(site, top, needs_hop))
        missed.why = "a breakpoint or another interposer's code is in its place";
    else if (site->is_tight && !top && object->started && !has_one_thread())
        missed.why = "there is no room for a jump near it while other threads run";
    if (missed.why) {
        complain(object, missed);
        return false;
    }
    int result = 0;
    if (needs_jump) {
        if (top && site->hop.length)
            STORE(top->bypassable, NULL, SEQ_CST);
        site->enter = enter_from_above;
        STORE(site->below, top, RELEASE);
        result = write_jump(object, window, &site->abi, site->abi.stub);
    }
    if (!result && needs_hop)
        result = write_jump(object, window, &site->hop, site->abi.address);
    if (result)
        complain(object, (struct missed_call){"its code cannot be written", result, missed.number,
                                              site->call});
    site->abi.active = site->hop.active = !result;
    return !result;
}

/* Under someone else's bytes, a site stays where it is and passes calls on. So does a jump in
 * padding if there are other threads: one may have taken the hop and be about to run it. */
static void restore(struct site *site, const struct object *object, struct window *window,
                    bool alone)
{
    STORE(site->bypassable, NULL, SEQ_CST);
    site->abi.active = site->hop.active = false;
    if (!is_on_top(site))
        return;
    const struct site *heir = site->below;
    while (heir && !heir->abi.active)
        heir = heir->below;
    if (heir) {
        write_jump(object, window, &site->abi, heir->abi.stub);
        return;
    }
    if (has_hop_in_place(site))
        rewrite_code(object, window, site->call, site->original_call, CALL_BYTES);
    if (!site->hop.length || (alone && !memcmp(site->call, site->original_call, CALL_BYTES) &&
                              !is_diverted(site, object)))
        rewrite_code(object, window, site->abi.address, site->original, SITE_BYTES);
}

void sites_take_stock(void)
{
    uint64_t active = 0;
    bool loader_unmaps = false, loader_escapes = false;
    for (struct site *site = all_sites; site; site = site->next) {
        const struct object *object = site->loaded ? objects_at(site->function) : NULL;
        site->reached = object && site->abi.active && jump_leads_to(site) &&
                        (!site->hop.length || has_hop_in_place(site)) && !is_diverted(site, object);
        bool only_ours = site->reached && !site->below && is_on_top(site);
        STORE(site->bypassable, only_ours ? site->function : NULL, RELEASE);
        active += site->abi.active;
        if (object && site->in_loader && site->abi.number == SYS_munmap)
            *(site->reached ? &loader_unmaps : &loader_escapes) = true;
    }
    STORE(statistics.sites, active, RELAXED);
    STORE(hears_unloading, listener && loader_unmaps && !loader_escapes, RELAXED);
}

static void discover_essentials(void)
{
    bool had_problem = problem[0];
    problem[0] = '\0';
    denied = false;
    for (struct object *object = objects_first(); object; object = object->next) {
        bool libc = handler && object->is_libc;
        if (libc || ((handler || listener) && object_is_loader(object)))
            discover_essential(object, calls_changed || had_problem);
        if (libc && !object->abi.link_namespace) {
            STORE(libc_extent.start, object->extent.start, RELAXED);
            STORE(libc_extent.end, object->extent.end, RELAXED);
            discover_interposers(object, stale || had_problem);
        }
    }
}

/* Of every object, or only of one. Returns whether it redirected any. */
static bool rewrite_sites(const struct object *only)
{
    struct window window = {0};
    bool redirected = false;
    enum { UNKNOWN, ONE, MANY } threads = UNKNOWN;
    for (struct site *site = all_sites; site; site = site->next) {
        struct object *object = site->loaded ? objects_at(site->function) : NULL;
        if (!object || (only && object != only))
            continue;
        if (is_wanted(site, object)) {
            redirected |= redirect(site, object, &window);
            continue;
        }
        if (threads == UNKNOWN)
            threads = has_one_thread() ? ONE : MANY;
        restore(site, object, &window, threads == ONE);
        site->loaded = false; /* its object may go while we are not looking */
    }
    window_close(&window);
    sites_take_stock();
    return redirected;
}

bool sites_update(void)
{
    discover_essentials();
    for (struct object *object = objects_first(); object; object = object->next)
        discover_other(object);
    stale = calls_changed = false;
    return rewrite_sites(NULL);
}

void sites_take_in(struct object *object)
{
    discover_other(object);
    for (const struct site *site = all_sites; site; site = site->next)
        if (site->loaded && span_holds(&object->extent, site->call))
            return (void)rewrite_sites(object);
}

void sites_forget(const struct object *object)
{
    for (struct site *site = all_sites; site; site = site->next) {
        if (objects_at(site->function) != object)
            continue;
        ADD(statistics.sites, -(uint64_t)site->abi.active, RELAXED);
        STORE(site->bypassable, NULL, RELEASE);
        site->abi.active = site->hop.active = site->reached = site->loaded = false;
    }
}

void sites_set_handler(site_fn *new_handler, bool new_everywhere)
{
    calls_changed |= handler != new_handler;
    stale |= calls_changed || everywhere != (new_handler && new_everywhere);
    handler = new_handler;
    everywhere = handler && new_everywhere;
    STORE(handle, handler ? handler : site_call, RELEASE);
    for (size_t i = 0; i < MEMORY_CALLS; i++)
        site_numbers[memory_calls[i].number] = true;
    site_numbers[SYS_io_uring_setup] = site_numbers[SYS_io_uring_enter] = everywhere;
}

void sites_set_loader_listener(void (*new_listener)(long number, const long *arguments))
{
    calls_changed |= listener != new_listener;
    stale |= calls_changed;
    STORE(listener, new_listener, RELEASE);
}

bool sites_are_stale(void)
{
    return stale;
}

const char *sites_problem(void)
{
    return problem[0] ? problem : NULL;
}

bool sites_are_denied(void)
{
    return denied;
}

bool sites_hear_unloading(void)
{
    return LOAD(hears_unloading, RELAXED);
}
