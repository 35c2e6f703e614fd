#include "patcher/slots.h"

#include "base/debug.h"
#include "patcher/arch/plt.h"
#include "patcher/chains/routes.h"
#include "patcher/lock.h"
#include "patcher/objects/protect.h"
#include "patcher/objects/scope.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct patch {
    void **address;
    void *found; /* what to put back */
    struct route *route;
    bool provisional; /* see scope_bind */
};

/* The slot being looked at. */
struct slot {
    struct object *object;
    struct window *window;
    struct symbol *symbol;
    uint32_t type, symbol_index;
    void **address;
    void *value;
    bool provisional;
};

static uint64_t slots_written;

static struct patch *patch_at(const struct object *object, void **address)
{
    for (size_t i = 0; i < object->patch_count; i++)
        if (object->patches[i].address == address)
            return &object->patches[i];
    return NULL;
}

bool slots_have_patch(const struct object *object, const char *symbol)
{
    for (size_t i = 0; i < object->patch_count; i++)
        if (!strcmp(object->patches[i].route->shown.symbol, symbol))
            return true;
    return false;
}

static bool make_room(struct object *object)
{
    if (object->patch_count < object->patch_capacity)
        return true;
    size_t capacity = object->patch_capacity ? 2 * object->patch_capacity : 4;
    struct patch *patches = realloc(object->patches, capacity * sizeof *patches);
    if (!patches)
        return false;
    object->patches = patches;
    object->patch_capacity = capacity;
    return true;
}

static void drop_patch(struct object *object, struct patch *patch)
{
    if (!patch)
        return;
    *patch = object->patches[--object->patch_count];
    ADD(statistics.relocations, -1, RELAXED);
}

void slots_forget(struct object *object)
{
    ADD(statistics.relocations, -object->patch_count, RELAXED);
    free(object->patches);
    object->patches = NULL;
    object->patch_count = object->patch_capacity = 0;
}

/* Returns -EAGAIN if the slot no longer holds what was read. The program may be using a data slot
 * with plain accesses, which ThreadSanitizer would report. */
RACY static int store(struct slot *slot, void *value)
{
    if (value == slot->value)
        return 0;
    bool code = segments_flags_at(&slot->object->segments, slot->address) & PF_X;
    int result = window_open(slot->window, slot->address, PROT_READ | (code ? PROT_EXEC : 0));
    if (!result && !__atomic_compare_exchange_n(slot->address, &slot->value, value, false,
                                                __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        return -EAGAIN;
    slots_written += !result;
    return result;
}

uint64_t slots_count_writes(void)
{
    return slots_written;
}

bool slots_is_stand_in(const char *name, const void *function)
{
    const struct object *program = objects_first();
    if (!extent_holds(&program->extent, function))
        return false;
    const Elf64_Sym *symbol =
        image_find(&program->image, &(struct query){.name = name, .stand_in = true});
    return symbol && symbol->st_shndx == SHN_UNDEF;
}

static struct query query_of(const struct slot *slot)
{
    return (struct query){.name = slot->symbol->name,
                          .version = image_version(&slot->object->image, slot->symbol_index)};
}

static void *definition(const struct slot *slot)
{
    struct query query = query_of(slot);
    return scope_find(slot->object, &query);
}

static void *bind_early(struct slot *slot)
{
    struct query query = query_of(slot);
    void *function = scope_bind(slot->object, &query, &slot->provisional);
    slot->object->unbound |= slot->provisional;
    return function;
}

static bool is_unbound(const struct slot *slot)
{
    if (slot->type != RELOC_JUMP_SLOT ||
        !(segments_flags_at(&slot->object->segments, slot->value) & PF_X))
        return false;
    return arch_is_lazy_entry(slot->value);
}

/* What a call through an unpatched slot would reach, or NULL to leave the slot alone. */
static void *original_of(struct slot *slot)
{
    if (is_unbound(slot))
        return bind_early(slot);
    if (slot->type == RELOC_JUMP_SLOT || !slot->value)
        return slot->value;
    /* Leaving it keeps the function's address the same everywhere. */
    if (slots_is_stand_in(slot->symbol->name, slot->value))
        return symbol_chooses_callers(slot->symbol) ? definition(slot) : NULL;
    /* Data belongs to the program, which may have pointed it elsewhere. */
    if (slot->type == RELOC_ABSOLUTE)
        return slot->value == definition(slot) ? slot->value : NULL;
    unsigned type = ELF64_ST_TYPE(slot->object->image.symbols[slot->symbol_index].st_info);
    return type == STT_FUNC || type == STT_GNU_IFUNC || definition(slot) ? slot->value : NULL;
}

/* Whether other copies of reltap pass a call to `function` on to one of our routes. */
static bool leads_to_us(const void *function)
{
    const struct shim_copy *copy = patcher_shim()->copies;
    while (copy && !route_at(function)) {
        const void *beneath = copy->beneath(function);
        function = beneath ? beneath : function;
        copy = beneath ? patcher_shim()->copies : copy->next;
    }
    return copy && !route_at(function)->retired;
}

/* Someone else has written to a slot of ours. They may call our stub or may not, so it is theirs
 * while our hooks last, and after that the stub must never run hooks again. */
static bool stays_displaced(struct slot *slot, struct patch *patch, bool wanted, bool insist)
{
    if (slot->type == RELOC_ABSOLUTE || leads_to_us(slot->value)) {
        if (!wanted)
            drop_patch(slot->object, patch);
        return true;
    }
    if (wanted)
        return !insist || !(symbol_flags(slot->symbol) & HOOK_INSIST);
    if (!patch->route->shown.hooks)
        route_retire(slot->symbol, patch->route);
    drop_patch(slot->object, patch);
    return true;
}

static int patch_slot(struct slot *slot, void *original, void *found, uint64_t chosen)
{
    struct object *object = slot->object;
    struct route *route = route_for(slot->symbol, original, chosen);
    int result = route && make_room(object) ? store(slot, route->shown.stub) : -ENOMEM;
    if (result)
        return result;
    drop_patch(object, patch_at(object, slot->address));
    object->patches[object->patch_count++] =
        (struct patch){slot->address, found, route, slot->provisional};
    ADD(statistics.relocations, 1, RELAXED);
    return 0;
}

/* A stub with no record was put back by another hooker, or copied here by the program. */
static int update_patched(struct slot *slot, const struct route *route, bool wanted,
                          uint64_t chosen)
{
    struct patch *patch = patch_at(slot->object, slot->address);
    bool recorded = patch && patch->route == route;
    void *original = route->shown.original, *found = recorded ? patch->found : original;
    if (wanted && recorded && patch->provisional)
        original = bind_early(slot);
    if (wanted && original)
        return patch_slot(slot, original, found, chosen);
    if (found && store(slot, found) == -EAGAIN)
        return -EAGAIN;
    drop_patch(slot->object, patch);
    return 0;
}

static int update_slot(struct slot *slot, bool insist)
{
    uint64_t chosen;
    bool wanted = symbol_wants(slot->symbol, &slot->object->shown, &chosen);
    const struct route *route = route_at(slot->value);
    slot->provisional = false;
    if (route)
        return update_patched(slot, route, wanted, chosen);
    struct patch *patch = patch_at(slot->object, slot->address);
    bool displaced =
        patch && slot->value != patch->found && slot->value != patch->route->shown.original;
    if (displaced ? stays_displaced(slot, patch, wanted, insist) : leads_to_us(slot->value))
        return 0;
    void *original = wanted ? original_of(slot) : NULL;
    if (original)
        return patch_slot(slot, original, slot->value, chosen);
    drop_patch(slot->object, patch);
    return 0;
}

static bool holds_function(const struct object *object, const Elf64_Rela *relocation)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    if (type != RELOC_JUMP_SLOT && type != RELOC_GLOB_DAT && type != RELOC_ABSOLUTE)
        return false;
    const Elf64_Sym *symbol = &object->image.symbols[ELF64_R_SYM(relocation->r_info)];
    return !relocation->r_addend && relocation->r_offset % sizeof(void *) == 0 &&
           ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT;
}

RACY static int update_table(struct slot *slot, const struct relocations *table,
                             enum slots_scope scope)
{
    struct object *object = slot->object;
    const struct image *image = &object->image;
    int outcome = 0;
    for (const Elf64_Rela *r = table->first; r < table->end; r++) {
        if (!holds_function(object, r))
            continue;
        slot->symbol_index = ELF64_R_SYM(r->r_info);
        slot->symbol = symbol_find(image->strings + image->symbols[slot->symbol_index].st_name);
        if (!slot->symbol ||
            !(slot->symbol->changed || (scope != SLOTS_CHANGED && slot->symbol->hooks)))
            continue;
        slot->type = ELF64_R_TYPE(r->r_info);
        slot->address = (void **)(image->bias + r->r_offset);
        /* A text relocation is part of an instruction. */
        if (!(segments_flags_at(&object->segments, slot->address) & PF_W))
            continue;
        slot->value = LOAD(*slot->address, RELAXED);
        int result;
        while ((result = update_slot(slot, scope == SLOTS_INSIST)) == -EAGAIN)
            ;
        if (result)
            object->refused = -result;
        if (result == -ENOMEM)
            outcome = result;
    }
    return outcome;
}

int slots_update(struct object *object, enum slots_scope scope)
{
    if (object_is_self(object) || !object->image.symbols)
        return 0;
    if (scope != SLOTS_CHANGED) {
        object->unbound = false;
        object->refused = 0;
    }
    struct window window = {0};
    struct slot slot = {.object = object, .window = &window};
    int data = update_table(&slot, &object->image.data, scope);
    int plt = update_table(&slot, &object->image.plt, scope);
    window_close(&window);
    return data ? data : plt;
}

/* Only a lazy slot that we bound can outlive its definer. It goes back to being lazy. */
void slots_unbind_dead(struct object *object)
{
    struct window window = {0};
    for (size_t i = object->patch_count; i-- > 0;) {
        struct patch *patch = &object->patches[i];
        if (patch->route->shown.original)
            continue;
        struct slot slot = {.object = object,
                            .window = &window,
                            .address = patch->address,
                            .value = patch->route->shown.stub};
        store(&slot, patch->found);
        drop_patch(object, patch);
        object->unbound = true;
    }
    window_close(&window);
}
