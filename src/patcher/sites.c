#include "patcher/sites.h"

#include "base/debug.h"
#include "patcher/objects/protect.h"
#include "patcher/slots.h"
#include "patcher/stubs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

uint32_t site_numbers[];

static site_fn *handler;
static bool (*handler_wants)(long number);
static void (*listener)(long number, const long *arguments);
static bool stale, denied, hears_unloading;
static unsigned diversions;
static struct extent libc_extent;
static char problem[160];

/* The list is debug_block.sites. Sites are pushed with release order and never leave. */
static struct site *site_of(reltap_debug_site *shown)
{
    return shown ? CONTAINER(shown, struct site, shown) : NULL;
}

static struct site *first_site(void)
{
    return site_of(LOAD(debug_block.sites, ACQUIRE));
}

static bool is_for_listener(bool in_loader, long number)
{
    return in_loader && (number == SYS_mprotect || number == SYS_munmap);
}

static bool is_wanted(bool in_loader, long number)
{
    return (listener && is_for_listener(in_loader, number)) ||
           (handler && (number == SITE_ANY || handler_wants(number)));
}

long site_call(const struct site *site, const long *a)
{
    const struct site *below = LOAD(site->below, ACQUIRE);
    if (below)
        return below->enter(below, a);
    return sys6(site_number(site, a), a[0], a[1], a[2], a[3], a[4], a[5]);
}

long site_entered(const struct site *site, const long *arguments)
{
    if (is_for_listener(site->in_loader, site->shown.number)) {
        void (*tell)(long, const long *) = LOAD(listener, ACQUIRE);
        if (tell)
            tell(site->shown.number, arguments);
    }
    site_fn *handle = LOAD(handler, ACQUIRE);
    return handle ? handle(site, arguments) : site_call(site, arguments);
}

static uint64_t head_of(const void *function)
{
    uint64_t head;
    memcpy(&head, function, sizeof head);
    return head;
}

const struct site *site_serving(const void *function)
{
    for (const struct site *site = first_site(); site; site = site_of(site->shown.next))
        if (site->function == function && LOAD(site->reached, ACQUIRE))
            return head_of(function) == LOAD(site->head, RELAXED) ? site : NULL;
    return NULL;
}

bool sites_lie_near(const void *address, size_t length)
{
    return (uintptr_t)address < LOAD(libc_extent.end, RELAXED) &&
           (uintptr_t)address + length > LOAD(libc_extent.start, RELAXED);
}

static void complain(const struct object *object, const char *what, int error)
{
    const char *name = object->image.soname[0] ? object->image.soname : object->shown.path;
    denied |= error != 0;
    if (!problem[0])
        snprintf(problem, sizeof problem, "%s %s%s%s", what, name, error ? ": " : "",
                 error ? strerror(error) : "");
}

/* The site, ours or another copy's, that the code at `address` jumps to now. */
static struct site *site_on_top(const uint8_t *address)
{
    struct site *site = stub_site(arch_decode_jump(address, address));
    return site && site->shown.address == address ? site : NULL;
}

static bool is_known(const struct candidate *found)
{
    for (struct site *site = first_site(); site; site = site_of(site->shown.next))
        if (site->shown.address == found->address && site->shown.number == found->number)
            return site->loaded = true;
    return false;
}

/* Calls `visit` for each system call with a known number in an object's code, until it says to
 * stop. Returns whether it did. */
static bool each_candidate(const struct object *object, void *argument,
                           bool (*visit)(const struct object *, const struct candidate *, void *))
{
    for (size_t i = 0; i < object->segments.count; i++) {
        const Elf64_Phdr *header = &object->segments.headers[i];
        if (header->p_type != PT_LOAD || (~header->p_flags & (PF_X | PF_R)))
            continue;
        struct extent code = segment_extent(&object->segments, header);
        uint8_t *cursor = (uint8_t *)code.start;
        struct candidate found;
        while (arch_next_candidate(&cursor, (uint8_t *)code.end, &found)) {
            const struct site *top = found.number < 0 ? site_on_top(found.address) : NULL;
            if (top)
                found.number = top->shown.number;
            if (found.number >= 0 && visit(object, &found, argument))
                return true;
        }
    }
    return false;
}

static bool is_one_of(const struct object *object, const struct candidate *found, void *wants)
{
    return ((bool (*)(long))wants)(found->number);
}

bool sites_exist_in(const struct object *object, bool (*wants)(long number))
{
    return each_candidate(object, (void *)wants, is_one_of);
}

static const void *diversion(const struct object *object, const void *function)
{
    const void *target = arch_diverted_to(function, &object->extent);
    return target && !stub_site(target) ? target : NULL;
}

static bool has_active_site(const struct object *object)
{
    for (struct site *site = first_site(); site; site = site_of(site->shown.next))
        if (site->shown.active && extent_holds(&object->extent, site->function))
            return true;
    return false;
}

/* Calling the rival to find out is not safe: it may be half-way through starting. */
bool sites_hear_rival(const struct object *object, const void *function)
{
    const void *target = diversion(object, function);
    const struct object *rival = objects_at(target);
    if (target == function) /* a breakpoint, most likely */
        return true;
    return rival && (slots_have_patch(rival, "syscall") || has_active_site(rival));
}

struct discovery {
    struct stub_page page;
    reltap_debug_site *sites; /* the new ones, followed by the list */
};

static bool discover_site(const struct object *object, const struct candidate *found,
                          void *argument)
{
    struct discovery *discovery = argument;
    bool in_loader = object_is_loader(object);
    if (!is_wanted(in_loader, found->number) || is_known(found))
        return false;
    const uint8_t *function = segments_function_at(&object->segments, found->address);
    if (!function || !arch_starts_instruction(function, found->address) ||
        !arch_site_word(found->address)) {
        /* Behind another hooker's patch it is out of reach, and the bytes before it are torn. And
         * syscall() has its slots. */
        if (found->number != SITE_ANY && (!function || !diversion(object, function)))
            complain(object, "a system call cannot be rewritten safely in", 0);
        return false;
    }
    struct site *site = calloc(1, sizeof *site);
    if (site)
        site->shown.number = (uint32_t)found->number;
    void *stub = site ? stub_page_add(&discovery->page, object, found->address, site) : NULL;
    if (!stub) {
        complain(object, "no memory for a stub near", 0);
        free(site);
        return true;
    }
    const struct site *top = site_on_top(found->address);
    memcpy(site->original, top ? top->original : found->address, SITE_BYTES);
    site->enter = site_entered;
    site->shown = (reltap_debug_site){.size = sizeof site->shown,
                                      .next = discovery->sites,
                                      .address = found->address,
                                      .stub = stub,
                                      .length = SITE_BYTES,
                                      .number = (uint32_t)found->number};
    site->function = function;
    site->in_loader = in_loader;
    site->loaded = true;
    discovery->sites = &site->shown;
    return false;
}

static void discover(const struct object *object)
{
    struct discovery discovery = {.sites = debug_block.sites};
    each_candidate(object, &discovery, discover_site);
    int result = stub_page_seal(&discovery.page);
    if (result)
        complain(object, "writing code is denied (MDWE or SELinux?) for", -result);
    while (result && discovery.sites != debug_block.sites) {
        struct site *site = site_of(discovery.sites);
        discovery.sites = site->shown.next;
        free(site);
    }
    STORE(debug_block.sites, discovery.sites, RELEASE);
}

/* A hooker that has taken over one of libc's functions makes the system call in its place. Most
 * go through syscall(), whose slot is hooked, but some have an instruction of their own. */
static void discover_rivals(const struct object *libc)
{
    static const char *const hooked[] = {"munmap", "mmap", "mremap", "madvise",
                                         "brk",    "sbrk", "shmat",  "shmdt"};
    static const void *targets[COUNT(hooked)];
    const struct object *last = NULL;
    for (size_t i = 0; i < COUNT(hooked); i++) {
        const void *function = image_function_named(&libc->image, hooked[i]);
        const void *target = function ? diversion(libc, function) : NULL;
        diversions += target && target != targets[i];
        targets[i] = target;
        const struct object *rival = objects_at(target);
        if (rival && rival != last && rival != libc && !object_is_self(rival))
            discover(last = rival);
    }
}

unsigned sites_count_diversions(void)
{
    return diversions;
}

/* One atomic store, so that a thread runs either the old instruction or the new. */
__attribute__((no_sanitize("thread", "alignment"))) static int
rewrite(const struct object *object, struct window *window, uint8_t *address, const uint8_t *bytes)
{
    int protection = PROT_READ | PROT_EXEC | arch_code_protection(&object->segments);
    int result = window_open(window, address, protection);
    if (result)
        return result;
    uint64_t *word = arch_site_word(address), before = head_of(word), after;
    do {
        after = before;
        memcpy((uint8_t *)&after + (address - (uint8_t *)word), bytes, SITE_BYTES);
    } while (!__atomic_compare_exchange_n(word, &before, after, false, __ATOMIC_SEQ_CST,
                                          __ATOMIC_RELAXED));
    __builtin___clear_cache((char *)address, (char *)address + SITE_BYTES);
    return 0;
}

static bool is_in_chain(const struct site *site, const struct site *top)
{
    while (top && top != site)
        top = top->below;
    return top;
}

/* Returns whether it wrote the jump. */
static bool redirect(struct site *site, const struct object *object, struct window *window)
{
    uint8_t *address = site->shown.address, jump[SITE_BYTES];
    struct site *top = site_on_top(address);
    site->shown.active = is_in_chain(site, top);
    if (site->shown.active || (!top && memcmp(address, site->original, SITE_BYTES) != 0))
        return false; /* done already, or under another hooker's patch */
    STORE(site->below, top, RELEASE);
    arch_encode_jump(jump, address, site->shown.stub);
    int result = rewrite(object, window, address, jump);
    if (result)
        complain(object, "writing code is denied (MDWE, SELinux or mseal?) for", -result);
    site->shown.active = !result;
    return !result;
}

/* Under someone else's jump, a site stays where it is and passes calls on. */
static void restore(struct site *site, const struct object *object, struct window *window)
{
    uint8_t *address = site->shown.address, bytes[SITE_BYTES];
    site->shown.active = false;
    if (site_on_top(address) != site)
        return;
    const struct site *heir = site->below;
    while (heir && !heir->shown.active)
        heir = heir->below;
    if (heir)
        arch_encode_jump(bytes, address, heir->shown.stub);
    rewrite(object, window, address, heir ? bytes : site->original);
}

void sites_take_stock(void)
{
    uint64_t active = 0;
    bool loader_unmaps = false, loader_escapes = false;
    for (struct site *site = first_site(); site; site = site_of(site->shown.next)) {
        const struct object *object = site->loaded ? objects_at(site->function) : NULL;
        const struct site *top = object ? site_on_top(site->shown.address) : NULL;
        bool reached =
            site->shown.active && is_in_chain(site, top) && !diversion(object, site->function);
        site->alone = top == site && !site->below;
        if (reached)
            STORE(site->head, head_of(site->function), RELAXED);
        STORE(site->reached, reached, RELEASE);
        active += site->shown.active;
        if (site->in_loader && site->shown.number == SYS_munmap)
            *(reached ? &loader_unmaps : &loader_escapes) = true;
    }
    STORE(statistics.sites, active, RELAXED);
    STORE(hears_unloading, listener && loader_unmaps && !loader_escapes, RELAXED);
}

bool sites_update(void)
{
    problem[0] = '\0';
    stale = denied = false;
    for (const struct object *object = objects_first(); object; object = object->next) {
        bool libc = handler && object->is_libc;
        if (libc || ((handler || listener) && object_is_loader(object)))
            discover(object);
        if (libc && !object->shown.link_namespace) {
            STORE(libc_extent.start, object->extent.start, RELAXED);
            STORE(libc_extent.end, object->extent.end, RELAXED);
            discover_rivals(object);
        }
    }
    struct window window = {0};
    bool redirected = false;
    for (struct site *site = first_site(); site; site = site_of(site->shown.next)) {
        const struct object *object = site->loaded ? objects_at(site->function) : NULL;
        if (object && is_wanted(site->in_loader, site->shown.number)) {
            redirected |= redirect(site, object, &window);
        } else if (object) {
            STORE(site->reached, false, SEQ_CST);
            restore(site, object, &window);
            site->loaded = false; /* its object may go while we are not looking */
        }
    }
    window_close(&window);
    sites_take_stock();
    return redirected;
}

void sites_forget(const struct object *object)
{
    for (struct site *site = first_site(); site; site = site_of(site->shown.next)) {
        if (!extent_holds(&object->extent, site->function))
            continue;
        ADD(statistics.sites, -(uint64_t)site->shown.active, RELAXED);
        STORE(site->reached, false, RELEASE);
        site->shown.active = site->loaded = false;
    }
}

void sites_set_handler(site_fn *new_handler, bool (*wants)(long number))
{
    for (long number = 0; new_handler && !handler && number < SITE_NUMBERS; number++)
        site_numbers[number / 32] |= (uint32_t)wants(number) << number % 32;
    stale |= handler != new_handler;
    handler_wants = wants;
    STORE(handler, new_handler, RELEASE);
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
