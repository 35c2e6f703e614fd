#include "patcher/sites.h"

#include "base/debug.h"
#include "base/memory_calls.h"
#include "base/proc.h"
#include "base/thread.h"
#include "patcher/sites/discover.h"
#include "patcher/sites/rewrite.h"
#include "patcher/sites/stubs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct numbers site_numbers;
uint32_t site_mmap_flags;
uint64_t site_mmap_afterwards;

static long pass_on(const struct site *site, const long *arguments)
{
    return site ? site_call(site, arguments) : arguments[6];
}

static site_fn *handler, *handle = pass_on; /* `handle` is never NULL */
static void (*listener)(long number, const long *arguments);
static bool stale, denied, hears_unloading, wants_every_mmap;
static unsigned diversions;
static struct span libc_extent;
static char problem[200];

static bool is_for_listener(bool in_loader, long number)
{
    return in_loader && (number == SYS_mprotect || number == SYS_munmap);
}

static bool is_wanted(bool in_loader, long number)
{
    return (listener && is_for_listener(in_loader, number)) ||
           (handler && (number == SITE_ANY || call_is_memory(number)));
}

__attribute__((noinline)) static long enter_from_loader(const struct site *site, const long *a)
{
    void (*tell)(long, const long *) = LOAD(listener, ACQUIRE);
    if (tell && is_for_listener(true, site_number(a)))
        tell(site_number(a), a);
    return LOAD(handle, ACQUIRE)(site, a);
}

long site_entered(const struct site *site, const long arguments[7])
{
    if (likely(site) && unlikely(site->in_loader))
        return enter_from_loader(site, arguments);
    return LOAD(handle, ACQUIRE)(site, arguments);
}

/* A copy of ABI 1.0 passes the number only in syscall(). Elsewhere it can lie only on a jump that
 * has replaced the loading of the number, so the number is the site's own. */
static long enter_from_above(const struct site *site, const long *a)
{
    bool is_passed = site->abi.number == SITE_ANY || site->hop.length;
    return site_entered(
        site, (long[7]){a[0], a[1], a[2], a[3], a[4], a[5], is_passed ? a[6] : site->abi.number});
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

static void complain(const struct object *object, const uint8_t *call, long number, const char *why,
                     int error)
{
    bool is_denial = error == -EACCES || error == -EPERM;
    denied |= is_denial;
    if (problem[0] || number == SITE_ANY) /* syscall() has its slots */
        return;
    const char *name = number == SYS_mprotect ? "mprotect" : memory_call_name(number);
    snprintf(problem, sizeof problem, "the %s at %s+%#lx is not redirected: %s%s%s", name,
             object->image.soname[0] ? object->image.soname : object->abi.path,
             (unsigned long)((uintptr_t)call - object->abi.bias),
             is_denial ? "writing code is denied (MDWE, SELinux or mseal?)" : why,
             error ? ": " : "", error ? strerror(-error) : "");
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

/* An object's file need be searched only once for the same calls. */
static void discover(const struct object *object, bool again)
{
    for (const struct site *site = all_sites; site && !again; site = site->next)
        if (site->loaded && site->from_file && objects_at(site->function) == object)
            return;
    struct numbers wanted = handler ? site_numbers : (struct numbers){0};
    if (listener && object_is_loader(object)) {
        numbers_add(&wanted, SYS_mprotect);
        numbers_add(&wanted, SYS_munmap);
    }
    discover_sites(object, &wanted, complain);
}

/* An interposer that has taken over one of libc's functions makes the system call in its place.
 * Most go through syscall(), whose slot is hooked, but some have an instruction of their own. */
static void discover_interposers(const struct object *libc, bool again)
{
    static const void *targets[MEMORY_CALLS + 1];
    const struct object *last = NULL;
    for (size_t i = 0; i < COUNT(targets); i++) {
        const char *name = i < MEMORY_CALLS ? memory_calls[i].name : "sbrk";
        const void *function = image_function_named(&libc->image, name);
        const void *target = function ? sites_diversion(libc, function) : NULL;
        diversions += target && target != targets[i];
        targets[i] = target;
        const struct object *interposer = target ? objects_at(target) : NULL;
        if (interposer && interposer != last && interposer != libc && !object_is_self(interposer))
            discover(last = interposer, again);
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

static void set_mmap_flags(void)
{
    bool every = wants_every_mmap;
    for (const struct site *site = all_sites; site; site = site->next)
        every |= site->below != NULL;
    STORE(site_mmap_flags, every ? UINT32_MAX : MAP_FIXED, SEQ_CST);
}

/* Returns whether it wrote anything. The jump goes in before the hop that leads to it. */
static bool redirect(struct site *site, const struct object *object, struct window *window)
{
    struct site *top = site_on_top(site->abi.address);
    bool needs_jump = !jump_leads_to(site), needs_hop = site->hop.length && !has_hop_in_place(site);
    site->abi.active = site->hop.active = !needs_jump && !needs_hop;
    if (site->abi.active || sites_diversion(object, site->function))
        return false;
    if ((!top && memcmp(site->abi.address, site->original, SITE_BYTES) != 0) ||
        (needs_hop && memcmp(site->call, site->original_call, CALL_BYTES) != 0)) {
        complain(object, site->call, site->abi.number,
                 "a breakpoint or another interposer's code is in its place", 0);
        return false;
    }
    int result = 0;
    if (needs_jump) {
        if (top && site->hop.length)
            STORE(top->bypassable, NULL, SEQ_CST);
        site->enter = enter_from_above;
        STORE(site->below, top, RELEASE);
        set_mmap_flags();
        result = write_jump(object, window, &site->abi, site->abi.stub);
    }
    if (!result && needs_hop)
        result = write_jump(object, window, &site->hop, site->abi.address);
    if (result)
        complain(object, site->call, site->abi.number, "its code cannot be written", result);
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
                              !sites_diversion(object, site->function)))
        rewrite_code(object, window, site->abi.address, site->original, SITE_BYTES);
}

void sites_take_stock(void)
{
    uint64_t active = 0;
    bool loader_unmaps = false, loader_escapes = false;
    for (struct site *site = all_sites; site; site = site->next) {
        const struct object *object = site->loaded ? objects_at(site->function) : NULL;
        site->reached = object && site->abi.active && jump_leads_to(site) &&
                        (!site->hop.length || has_hop_in_place(site)) &&
                        !sites_diversion(object, site->function);
        bool only_ours = site->reached && !site->below && is_on_top(site);
        STORE(site->bypassable, only_ours ? site->function : NULL, RELEASE);
        active += site->abi.active;
        if (object && site->in_loader && site->abi.number == SYS_munmap)
            *(site->reached ? &loader_unmaps : &loader_escapes) = true;
    }
    STORE(statistics.sites, active, RELAXED);
    STORE(hears_unloading, listener && loader_unmaps && !loader_escapes, RELAXED);
}

static void discover_all(void)
{
    bool again = stale || problem[0];
    problem[0] = '\0';
    denied = false;
    for (const struct object *object = objects_first(); object; object = object->next) {
        bool libc = handler && object->is_libc;
        if (libc || ((handler || listener) && object_is_loader(object)))
            discover(object, again);
        if (libc && !object->abi.link_namespace) {
            STORE(libc_extent.start, object->extent.start, RELAXED);
            STORE(libc_extent.end, object->extent.end, RELAXED);
            discover_interposers(object, again);
        }
    }
}

bool sites_update(void)
{
    discover_all();
    struct window window = {0};
    bool redirected = false;
    long threads = 0;
    for (struct site *site = all_sites; site; site = site->next) {
        const struct object *object = site->loaded ? objects_at(site->function) : NULL;
        if (object && is_wanted(site->in_loader, site->abi.number)) {
            redirected |= redirect(site, object, &window);
        } else if (object) {
            if (!threads)
                threads = thread_is_alone() ? 1 : proc_stat_field(STAT_THREADS);
            restore(site, object, &window, threads == 1);
            site->loaded = false; /* its object may go while we are not looking */
        }
    }
    window_close(&window);
    sites_take_stock();
    stale = false;
    return redirected;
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

void sites_set_handler(site_fn *new_handler, bool every_mmap)
{
    if (!numbers_hold(&site_numbers, SYS_munmap))
        site_numbers = numbers_of(call_is_memory);
    stale |= handler != new_handler;
    handler = new_handler;
    STORE(handle, handler ? handler : pass_on, RELEASE);
    wants_every_mmap = every_mmap;
    set_mmap_flags();
}

void sites_set_loader_listener(void (*new_listener)(long number, const long *arguments))
{
    stale |= listener != new_listener;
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
