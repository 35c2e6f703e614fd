/* Live slots against what the loader would have put there, and the protection of their pages. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"
#include "audit/pid/interposers.h"

enum { WINDOW = 4096, MOST_COPIES = 16, TAG_X86_64_PLTENT = 0x70000003 };

struct live_slot {
    const struct object *object;
    const struct slot *slot;
    uint64_t value;
};

static json_t *add_slot_entry(struct scan *scan, const struct live_slot *live, const char *state)
{
    const struct image *image = &live->object->image;
    const struct slot *slot = live->slot;
    uint64_t start = 0;
    json_t *entry = entry_add(scan, "slot", live->object, slot->offset,
                              slot->symbol ? symbol_name(image, slot->symbol)
                                           : function_at(image, slot->addend, &start));
    json_object_set_new(entry, "version", text_json(symbol_version(image, slot->symbol)));
    json_object_set_new(entry, "relocation", json_string(image->cpu->relocations[slot->type].name));
    entry_judge(entry, state, NULL);
    return entry;
}

/* Whether `value` still leads to the loader's resolver. Even a file that asks to be bound at once
 * stays lazy under LD_PROFILE or an auditing library. */
static bool is_lazy(const struct live_slot *live, uint64_t value)
{
    const struct object *object = live->object;
    uint64_t in_file = 0;
    if (live->slot->type != SLOT_JUMP)
        return false;
    if (object->copy)
        return !object->image.binds_now && image_is_code(&object->image, value - object->bias);
    return image_read(&object->image, live->slot->offset, &in_file, sizeof in_file) && in_file &&
           value == in_file + object->bias;
}

static bool is_untouched(struct scan *scan, const struct live_slot *live, uint64_t value)
{
    return is_lazy(live, value) || binding_allows(&scan->bindings, live->object, live->slot, value);
}

/* An initialised pointer that the program is free to assign to. */
static bool is_variable(const struct live_slot *live)
{
    const struct image *image = &live->object->image;
    uint64_t offset = live->slot->offset;
    return live->slot->type == SLOT_ABSOLUTE && !image_in_relro(image, offset) &&
           !image_is_code(image, offset);
}

static void note_untouched(struct scan *scan, const struct live_slot *live)
{
    const struct definition *first = binding_initial(&scan->bindings, live->object, live->slot);
    const char *name = symbol_name(&live->object->image, live->slot->symbol);
    bool lazy = is_lazy(live, live->value);
    /* A lazy slot counts as it will be bound, so that a first call is not a change. */
    if (first && first->object->preloaded && binding_interposes(&scan->bindings, first) &&
        (lazy || image_segment_at(&first->object->image, live->value - first->object->bias))) {
        entry_set_target(scan, add_slot_entry(scan, live, "preload"), definition_address(first),
                         name);
    } else if (scan->options->list_untouched) {
        json_t *entry = add_slot_entry(scan, live, lazy ? "lazy" : "expected");
        if (!lazy && live->value)
            entry_set_target(scan, entry, live->value, name);
    }
}

static struct found_hook hook_on(const struct live_slot *live)
{
    return (struct found_hook){.function = symbol_name(&live->object->image, live->slot->symbol),
                               .place = live->object};
}

/* reltap goes straight to the function where a slot would lead to a program's PLT entry for it. */
static bool is_original(struct scan *scan, const struct live_slot *live, uint64_t value)
{
    struct slot as_call = *live->slot;
    as_call.type = as_call.symbol ? SLOT_JUMP : as_call.type;
    return is_variable(live) || is_untouched(scan, live, value) ||
           binding_allows(&scan->bindings, live->object, &as_call, value);
}

static void note_routed(struct scan *scan, const struct live_slot *live)
{
    json_t *entry = add_slot_entry(scan, live, "reltap"), *chain = json_array();
    struct found_hook hook = hook_on(live);
    uint64_t original = live->value;
    const struct route *route;
    for (int i = 0; i < MOST_COPIES && (route = route_with_stub(&scan->patches, original)); i++) {
        json_array_extend(chain, route->owners);
        original = route->original;
    }
    json_object_set_new(entry, "chain", chain);
    if (json_array_size(chain))
        *APPEND(scan->hooks) = hook;
    hook.behind_reltap = true;
    if (is_original(scan, live, original))
        entry_set_target(scan, entry, original, hook.function);
    else
        entry_blame(scan, entry, original, hook);
}

static void check_slot(struct scan *scan, const struct live_slot *live)
{
    if (is_untouched(scan, live, live->value))
        note_untouched(scan, live);
    else if (route_with_stub(&scan->patches, live->value))
        note_routed(scan, live);
    else if (!is_variable(live))
        entry_blame(scan, add_slot_entry(scan, live, "foreign"), live->value, hook_on(live));
    else if (scan->options->list_untouched)
        entry_set_target(scan, add_slot_entry(scan, live, "variable"), live->value, NULL);
}

static int compare_slots(const void *one, const void *other)
{
    uint64_t first = ((const struct live_slot *)one)->slot->offset;
    uint64_t second = ((const struct live_slot *)other)->slot->offset;
    return (first > second) - (first < second);
}

/* In order of address, so that neighbours share a read. False if some are no longer there. */
static bool read_slots(struct scan *scan, const struct object *object, struct live_slot *slots)
{
    size_t count = object->image.slots.count, held = 0;
    for (size_t i = 0; i < count; i++)
        slots[i] = (struct live_slot){object, &object->image.slots.items[i], 0};
    qsort(slots, count, sizeof *slots, compare_slots);
    uint8_t window[WINDOW];
    uint64_t start = 0;
    for (struct live_slot *live = slots; live < slots + count; live++) {
        uint64_t address = object->bias + live->slot->offset;
        if (held < sizeof live->value || address - start > held - sizeof live->value) {
            start = address;
            held = process_read_some(&scan->process, start, window, sizeof window);
        }
        if (held < sizeof live->value)
            return false;
        memcpy(&live->value, window + (address - start), sizeof live->value);
    }
    return true;
}

/* The loader protects whole pages, and rounds both ends down. */
static const struct mapping *writable_relro(const struct scan *scan, const struct object *object)
{
    const Elf64_Phdr *relro = image_segment(&object->image, PT_GNU_RELRO);
    if (!relro)
        return NULL;
    uint64_t mask = ~((uint64_t)sysconf(_SC_PAGESIZE) - 1), start = object->bias + relro->p_vaddr;
    const struct mapping *mapping;
    for (uint64_t at = start & mask; at < ((start + relro->p_memsz) & mask); at = mapping->end)
        if (!(mapping = process_mapping_at(&scan->process, at)) || mapping->permissions[1] == 'w')
            return mapping;
    return NULL;
}

/* The loader lists an object, then relocates it, then protects it. */
static bool is_being_loaded(struct scan *scan, const struct live_slot *slots, size_t count)
{
    const struct object *object = slots->object;
    /* While objects come and go, the mappings that were read may be those of an earlier load. */
    bool finished = !scan->loaded.unsettled && image_segment(&object->image, PT_GNU_RELRO) &&
                    !writable_relro(scan, object);
    if (object->copy || finished)
        return false;
    for (const struct live_slot *live = slots; live < slots + count; live++) {
        uint64_t in_file = 0;
        if (image_read(&object->image, live->slot->offset, &in_file, sizeof in_file) &&
            live->value == in_file && live->slot->type != SLOT_ABSOLUTE &&
            !is_untouched(scan, live, live->value) &&
            object->root == scan->loaded.objects.items[scan->loaded.objects.count - 1].root &&
            (in_file || image_in_relro(&object->image, live->slot->offset)))
            return true;
    }
    return false;
}

bool check_slots(struct scan *scan, const struct object *object)
{
    size_t count = object->image.slots.count;
    if (!count)
        return true;
    struct live_slot *slots = allocate(count, sizeof *slots);
    bool ready = read_slots(scan, object, slots) && !is_being_loaded(scan, slots, count);
    for (size_t i = 0; ready && i < count; i++, scan->slots++)
        check_slot(scan, &slots[i]);
    free(slots);
    return ready;
}

/* Under the tunable glibc.cpu.plt_rewrite the loader turns each PLT entry that -z mark-plt has
 * marked into a direct jump to the function. Calls then pass no slot. */
static bool check_rewritten(struct scan *scan, struct live_slot *live, uint64_t entry_address)
{
    const struct object *object = live->object;
    struct jump jump;
    if (!read_jump(scan, object->image.cpu, entry_address, &jump))
        return false;
    live->value = process_word(&scan->process, object->bias + live->slot->offset);
    /* Whatever the slot holds has been judged. */
    if (jump.target == live->value && !scan->options->list_untouched)
        return true;
    bool routed = route_with_stub(&scan->patches, jump.target) != NULL;
    if (!routed && jump.target != live->value && !is_untouched(scan, live, jump.target))
        return false;
    json_t *entry = entry_add_patch(scan, object, entry_address, jump.length,
                                    symbol_name(&object->image, live->slot->symbol));
    entry_judge(entry,
                routed                       ? "reltap"
                : jump.target == live->value ? "expected"
                                             : "bypassed",
                NULL);
    entry_set_target(scan, entry, jump.target, NULL);
    return true;
}

uint64_t check_plt_entry(struct scan *scan, const struct object *object, uint64_t address)
{
    uint64_t size = dynamic_value(&object->image, TAG_X86_64_PLTENT);
    if (!size || size > WINDOW)
        return 0;
    uint64_t start = (address - object->bias) / size * size;
    EACH (slot, object->image.slots) {
        struct live_slot live = {object, slot, 0};
        if (slot->plt_entry && slot->plt_entry - start < size)
            return check_rewritten(scan, &live, object->bias + start) ? object->bias + start + size
                                                                      : 0;
    }
    return 0;
}

void check_relro(struct scan *scan, const struct object *object)
{
    const struct mapping *mapping = writable_relro(scan, object);
    /* With no slots there is nothing to protect, and a program without libc may never try. */
    if (!mapping || !object->image.slots.count)
        return;
    json_t *entry = entry_add(scan, "relro", object,
                              image_segment(&object->image, PT_GNU_RELRO)->p_vaddr, NULL);
    entry_judge(entry, "writable", FINDING_RELRO);
    json_object_set_new(entry, "permissions", text_json(mapping->permissions));
    EACH (hook, scan->hooks)
        if (hook->place == object && hook->interposer && !hook->in_code)
            json_object_set_new(entry, "hooker", text_json(interposer_name(hook->interposer)));
}
