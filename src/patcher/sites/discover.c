#include "patcher/sites/discover.h"

#include "base/debug.h"
#include "patcher/sites/original.h"
#include "patcher/sites/stubs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct site *all_sites;

struct discovery {
    struct original original;
    struct object *object;
    failure_fn *failed;
    struct stub_page page;
    struct site *sites; /* the new ones, followed by all_sites */
    bool any;
};

static bool is_free(const struct discovery *discovery, const uint8_t *padding)
{
    const uint8_t *live = live_address(&discovery->original, padding);
    for (const struct site *site = discovery->sites; site; site = site->next)
        if (site->loaded && labs(live - (uint8_t *)site->abi.address) < SITE_BYTES)
            return false;
    return !memcmp(live, padding, SITE_BYTES);
}

/* Where the jump goes, in the running code: where one is already, or else in padding, which leaves
 * every other instruction to breakpoints. Where the number varies a run is better, since the calls
 * that pass by can then wait at their own instruction, from which a debugger can unwind. */
static uint8_t *place_jump(const struct discovery *discovery, const struct code *code,
                           const struct found_call *found)
{
    const struct original *original = &discovery->original;
    uint8_t *call = live_address(original, found->call), *hop = arch_decode_jump(call, CALL_BYTES);
    uint8_t *run = live_address(original, found->run ? found->run : found->tight_run);
    if (run && ((found->varies && found->run) || site_on_top(run)))
        return run;
    if (hop && site_on_top(hop))
        return hop;
    for (const struct site *site = all_sites; site; site = site->next)
        if (site->call == call && (site->loaded || site_on_top(site->abi.address)))
            return site->abi.address;
    for (const uint8_t *at = code->start;
         (at = search_padding(&INSTRUCTIONS, code, found->call, at)); at++)
        if (is_free(discovery, at))
            return live_address(original, at);
    return run;
}

static uint32_t number_of(const struct found_call *found)
{
    return (uint32_t)(found->number < 0 ? SITE_ANY : found->number);
}

static struct site describe_site(const struct original *original, const struct found_call *found,
                                 uint8_t *jump)
{
    const uint8_t *replaced = (const uint8_t *)((intptr_t)jump - original->to_live);
    struct site site = {
        .abi = {.size = sizeof site.abi,
                .address = jump,
                .length = SITE_BYTES,
                .number = number_of(found)},
        .function = live_address(original, found->function),
        .call = live_address(original, found->call),
        .varies = found->varies,
        .is_tight = found->tight_run && replaced == found->tight_run,
        .in_loader = object_is_loader(original->object),
    };
    const struct site *top = site_on_top(jump);
    memcpy(site.original, top ? top->original : replaced, SITE_BYTES);
    memcpy(site.original_call, found->call, CALL_BYTES);
    if (original->object->is_libc)
        memcpy(&site.head, found->function, sizeof site.head);
    if ((found->run && replaced == found->run) || site.is_tight)
        memcpy(site.run, replaced, site_run_length(&site));
    else
        site.hop = (reltap_debug_site){.size = sizeof site.hop,
                                       .address = site.call,
                                       .stub = jump,
                                       .length = CALL_BYTES,
                                       .number = site.abi.number};
    return site;
}

/* An old site may be that of another object, which was once loaded at the same address. */
static bool is_same(const struct site *old, const struct site *site)
{
    return old->call == site->call && old->abi.address == site->abi.address &&
           old->function == site->function && old->abi.number == site->abi.number &&
           old->varies == site->varies && old->is_tight == site->is_tight &&
           old->hop.length == site->hop.length &&
           !memcmp(old->original, site->original, SITE_BYTES) &&
           !memcmp(old->run, site->run, sizeof site->run);
}

/* Makes `head` what the function's first bytes will be with this jump in them. */
static void apply_to_head(struct site *site, const reltap_debug_site *jump)
{
    uintptr_t at = (uintptr_t)jump->address - (uintptr_t)site->function;
    uint8_t head[sizeof site->head + SITE_BYTES];
    if (at >= sizeof site->head)
        return;
    memcpy(head, &site->head, sizeof site->head);
    arch_encode_jump(head + at, jump->length, jump->address, jump->stub);
    memcpy(&site->head, head, sizeof site->head);
}

static struct site *add_site(struct discovery *discovery, struct site wanted)
{
    for (struct site *site = all_sites; site; site = site->next)
        if (is_same(site, &wanted))
            return site;
    struct site *site = malloc(sizeof *site);
    if (!site)
        return NULL;
    *site = wanted;
    if (!(site->abi.stub = stub_page_add(&discovery->page, discovery->object, site))) {
        free(site);
        return NULL;
    }
    apply_to_head(site, &site->abi);
    apply_to_head(site, &site->hop);
    site->next = discovery->sites;
    return discovery->sites = site;
}

/* In the running code, a call that we have redirected no longer looks as it did. */
static bool keep_old_site(const uint8_t *call)
{
    struct site *site = all_sites;
    while (site && (site->call != call || site_on_top(site->abi.address) != site))
        site = site->next;
    return site && (site->loaded = true);
}

static void on_call(struct search *search, const struct code *code, const struct found_call *found)
{
    struct discovery *discovery = CONTAINER(search, struct discovery, original.search);
    const struct original *original = &discovery->original;
    if (!original->to_live && keep_old_site(found->call))
        return;
    uint8_t *jump = found->function ? place_jump(discovery, code, found) : NULL;
    struct site *site = jump ? add_site(discovery, describe_site(original, found, jump)) : NULL;
    for (struct site *other = discovery->sites; site && other; other = other->next)
        if (other->call == site->call) /* another copy may have chosen other padding */
            other->loaded = other == site;
    if (site)
        return;
    const char *why = jump              ? "no stub can be made near it"
                      : found->function ? "there is no room for a jump near it"
                                        : "the code around it cannot be decoded";
    discovery->failed(discovery->object,
                      (struct missed_call){why, jump ? -ENOMEM : 0, number_of(found),
                                           live_address(original, found->call)});
}

static void list_for_audit(reltap_debug_site *jump)
{
    jump->next = debug_block.sites;
    STORE(debug_block.sites, jump, RELEASE);
}

void discover_sites(struct object *object, const struct numbers *wanted, failure_fn *failed)
{
    /* Besides that of syscall(), glibc's calls of an unknown number are for threads and setuid. */
    bool is_glibc = object->is_libc || object_is_loader(object) ||
                    !strcmp(object->image.soname, "libpthread.so.0");
    struct search search = {&INSTRUCTIONS, wanted, .only_constants = is_glibc, .found = on_call};
    struct discovery discovery = {{search, object}, object, failed, .sites = all_sites};
    if (object->is_libc)
        discovery.original.except = image_function_named(&object->image, "syscall");
    if (!original_search(&discovery.original))
        failed(object, (struct missed_call){.why = "its code cannot be read"});
    int error = stub_page_seal(&discovery.page);
    for (struct site *site = discovery.sites, *next; site != all_sites; site = next) {
        next = site->next;
        if (error) {
            failed(object, (struct missed_call){"its stub cannot be made to run", error,
                                                site->abi.number, site->call});
            free(site);
            continue;
        }
        list_for_audit(&site->abi);
        if (site->hop.length)
            list_for_audit(&site->hop);
    }
    if (!error)
        STORE(all_sites, discovery.sites, RELEASE);
}

static void note_any(struct search *search, const struct code *code, const struct found_call *found)
{
    CONTAINER(search, struct discovery, original.search)->any = true;
}

bool discover_any(const struct object *object, const struct numbers *wanted)
{
    struct search search = {&INSTRUCTIONS, wanted, .only_constants = true, .found = note_any};
    struct discovery discovery = {.original = {search, object}};
    original_search(&discovery.original);
    return discovery.any;
}
