#include "patcher/sites/discover.h"

#include "base/debug.h"
#include "patcher/sites/stubs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct site *all_sites;

struct discovery {
    struct search search;
    failure_fn *failed;
    struct stub_page page;
    struct site *sites; /* the new ones, followed by all_sites */
    bool any;
};

static void search_segment(struct search *search)
{
    const struct original *code = search->code;
    const uint8_t *decoded = code->start;
    struct function function = {0};
    for (const uint8_t *call = decoded; (call = arch_next_call(code, call));) {
        if (call >= function.end && original_function(code, call, &function) &&
            call >= function.start && call < function.end)
            decoded = arch_search_function(search, &function);
        long number = call < decoded ? -1 : arch_number_before(code, call);
        if (numbers_hold(search->wanted, number))
            search->found(search, &(struct found_call){.call = call, .number = number});
        call = call < decoded ? decoded : call + CALL_BYTES;
    }
}

static void search_object(struct search *search, const struct object *object)
{
    for (size_t i = 0; i < object->segments.count; i++) {
        const Elf64_Phdr *header = &object->segments.headers[i];
        if (header->p_type != PT_LOAD || (~header->p_flags & (PF_X | PF_R)))
            continue;
        struct original code;
        original_open(&code, object, header);
        search->code = &code;
        search_segment(search);
        search->code = NULL;
        original_close(&code);
    }
}

static bool is_free(const struct discovery *discovery, const uint8_t *padding)
{
    const uint8_t *live = live_address(discovery->search.code, padding);
    for (const struct site *site = discovery->sites; site; site = site->next)
        if (site->loaded && labs(live - (uint8_t *)site->abi.address) < SITE_BYTES)
            return false;
    return !memcmp(live, padding, SITE_BYTES);
}

/* Where the jump goes, in the running code: where one is already, or else in padding, which leaves
 * the function's first instruction to breakpoints. syscall() needs its own instruction for the
 * calls that pass by. */
static uint8_t *place_jump(const struct discovery *discovery, const struct found_call *found)
{
    const struct original *code = discovery->search.code;
    uint8_t *call = live_address(code, found->call), *hop = arch_decode_jump(call, CALL_BYTES);
    uint8_t *instruction = found->replaceable ? live_address(code, found->replaceable) : NULL;
    if (instruction && (found->number == SITE_ANY || site_on_top(instruction)))
        return instruction;
    if (hop && site_on_top(hop))
        return hop;
    for (const struct site *site = all_sites; site; site = site->next)
        if (site->call == call && (site->loaded || site_on_top(site->abi.address)))
            return site->abi.address;
    for (const uint8_t *at = code->start; (at = arch_next_padding(code, found->call, at)); at++)
        if (is_free(discovery, at))
            return live_address(code, at);
    return instruction;
}

static struct site *new_site(const struct original *code, const struct found_call *found,
                             uint8_t *jump)
{
    struct site *site = malloc(sizeof *site);
    if (!site)
        return NULL;
    *site = (struct site){
        .abi = {.size = sizeof site->abi,
                .address = jump,
                .length = SITE_BYTES,
                .number = (uint32_t)found->number},
        .function = live_address(code, found->function),
        .call = live_address(code, found->call),
        .in_loader = object_is_loader(code->object),
    };
    const struct site *top = site_on_top(jump);
    memcpy(site->original, top ? top->original : jump - code->to_live, SITE_BYTES);
    memcpy(site->original_call, found->call, CALL_BYTES);
    memcpy(&site->head, found->function, sizeof site->head);
    if (jump - code->to_live != found->replaceable)
        site->hop = (reltap_debug_site){.size = sizeof site->hop,
                                        .address = site->call,
                                        .stub = jump,
                                        .length = CALL_BYTES,
                                        .number = site->abi.number};
    return site;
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

static struct site *add_site(struct discovery *discovery, const struct found_call *found,
                             uint8_t *jump)
{
    const struct original *code = discovery->search.code;
    for (struct site *site = all_sites; site; site = site->next)
        if (site->call == live_address(code, found->call) && site->abi.address == jump &&
            site->abi.number == found->number)
            return site;
    struct site *site = new_site(code, found, jump);
    if (!site || !(site->abi.stub = stub_page_add(&discovery->page, code->object, site))) {
        free(site);
        return NULL;
    }
    apply_to_head(site, &site->abi);
    apply_to_head(site, &site->hop);
    site->next = discovery->sites;
    return discovery->sites = site;
}

static void on_call(struct search *search, const struct found_call *found)
{
    struct discovery *discovery = CONTAINER(search, struct discovery, search);
    uint8_t *jump = found->function ? place_jump(discovery, found) : NULL;
    struct site *site = jump ? add_site(discovery, found, jump) : NULL;
    if (site) {
        site->from_file = search->code->to_live;
        for (struct site *other = discovery->sites; other; other = other->next)
            if (other->call == site->call) /* another copy may have chosen other padding */
                other->loaded = other == site;
        return;
    }
    discovery->failed(search->code->object, live_address(search->code, found->call), found->number,
                      jump              ? "there is no memory for a stub near it"
                      : found->function ? "there is no room for a jump near it"
                                        : "the code around it cannot be decoded",
                      0);
}

static void list_for_audit(reltap_debug_site *jump)
{
    jump->next = debug_block.sites;
    STORE(debug_block.sites, jump, RELEASE);
}

void discover_sites(const struct object *object, const struct numbers *wanted, failure_fn *failed)
{
    struct discovery discovery = {
        .search = {.wanted = wanted, .found = on_call}, .failed = failed, .sites = all_sites};
    search_object(&discovery.search, object);
    int error = stub_page_seal(&discovery.page);
    for (struct site *site = discovery.sites, *next; site != all_sites; site = next) {
        next = site->next;
        if (error) {
            failed(object, site->call, site->abi.number, "its stub cannot be made to run", error);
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

static void note_any(struct search *search, const struct found_call *found)
{
    CONTAINER(search, struct discovery, search)->any |= found->number != SITE_ANY;
}

bool discover_any(const struct object *object, const struct numbers *wanted)
{
    struct discovery discovery = {.search = {.wanted = wanted, .found = note_any}};
    search_object(&discovery.search, object);
    return discovery.any;
}
