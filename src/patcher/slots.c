#include "patcher/slots.h"

#include "base/debug.h"
#include "base/error.h"
#include "patcher/arch/plt.h"
#include "patcher/chains/routes.h"
#include "patcher/gotcha.h"
#include "patcher/lock.h"
#include "patcher/objects/imports.h"
#include "patcher/objects/protect.h"
#include "patcher/objects/scope.h"
#include "patcher/patches.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The slot being looked at. */
struct slot {
    struct object *object;
    struct symbol *symbol;
    const Elf64_Rela *relocation;
    uint32_t type, symbol_index;
    void **address;
    void *value;
    bool provisional;
    void *earlier;           /* what it held before us, if an interposer has displaced us since */
    reltap_function beneath; /* and where that led */
};

static uint64_t slots_written;
static size_t slots_lost;
static bool any_retired;
static struct window window; /* closed between calls */

bool slots_have_patch(const struct object *object, const char *symbol)
{
    for (size_t i = 0; i < object->patch_capacity; i++) {
        const struct route *route = object->patches[i].route;
        if (route && !strcmp(route->abi.symbol, symbol))
            return true;
    }
    return false;
}

void slots_forget(struct object *object)
{
    patches_forget(object);
    free(object->imports);
}

void slots_abandon(void)
{
    window_close(&window);
    STORE(statistics.relocations, 0, RELAXED);
}

/* Returns -EAGAIN if the slot no longer holds what was read. The program may be using a data slot
 * with plain accesses, which ThreadSanitizer would report. */
RACY static int store(struct slot *slot, void *value)
{
    if (value == slot->value)
        return 0;
    bool code = segments_flags_at(&slot->object->segments, slot->address) & PF_X;
    int result = window_open(&window, slot->address, PROT_READ | (code ? PROT_EXEC : 0));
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
    if (!span_holds(&program->extent, function))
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

/* Only the loader can ask the LD_AUDIT libraries what a lazy slot is to be bound to. Either it
 * binds the slot now, or it never will, and then hooked calls go on to it one by one. */
static void *bind_audited(struct slot *slot, void *lazy_entry)
{
    struct object *object = slot->object;
    size_t index = (size_t)(slot->relocation - object->image.plt.first);
    void *function = arch_bind_slot(object->image.got[2], object->map, index);
    slot->value = LOAD(*slot->address, RELAXED);
    if (function)
        return function;
    if (arch_lazy_entry_is_callable(lazy_entry))
        return lazy_entry;
    object->refused = ENOTSUP;
    return NULL;
}

static void *bind_early(struct slot *slot, void *lazy_entry)
{
    if (objects_are_audited() && definition(slot))
        return bind_audited(slot, lazy_entry);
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
        return bind_early(slot, slot->value);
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

RACY size_t slots_count_overwritten(const struct object *object, size_t most_places)
{
    size_t count = 0;
    for (size_t i = 0; object->patch_count && i < MIN(object->patch_capacity, most_places); i++) {
        const struct patch *patch = &object->patches[i];
        if (!patch->route || patch->is_data)
            continue;
        const void *value = LOAD(*patch->address, RELAXED);
        count += value != (const void *)patch->route->abi.stub && !leads_to_us(value);
    }
    return count;
}

bool slots_need_second_pass(void)
{
    bool need = any_retired;
    any_retired = false;
    return need;
}

size_t slots_take_losses(void)
{
    size_t count = slots_lost;
    slots_lost = 0;
    return count;
}

/* Makes the slot's PLT entry read the slot again, if the loader has made it a direct jump. */
static int undo_plt_rewrite(const struct slot *slot)
{
    const struct segments *segments = &slot->object->segments;
    const void *marked = (const void *)(segments->bias + (uintptr_t)slot->relocation->r_addend);
    if (!slot->relocation->r_addend || !(segments_flags_at(segments, marked) & PF_X))
        return 0;
    void *jump = arch_direct_plt_jump(marked);
    int result = jump ? window_open(&window, jump, PROT_READ | PROT_EXEC) : 0;
    if (jump && !result)
        arch_jump_through_slot(jump, slot->address);
    return result;
}

static int patch_slot(struct slot *slot, void *original, void *found, uint64_t chosen)
{
    struct object *object = slot->object;
    struct route *route = route_for(slot->symbol, original, chosen);
    bool ready = route && (!slot->earlier || route_mark_foreign(route, slot->beneath));
    int result = ready && patches_make_room(object) ? undo_plt_rewrite(slot) : -ENOMEM;
    if (result || (result = store(slot, route->abi.stub)))
        return result;
    patch_record(object, (struct patch){.address = slot->address,
                                        .found = found,
                                        .earlier = slot->earlier,
                                        .route = route,
                                        .provisional = slot->provisional,
                                        .is_data = slot->type == RELOC_ABSOLUTE});
    if (slot->earlier && !route->witness && !gotcha_is_present()) /* which never saves a slot */
        STORE(route->witness, slot->address, RELEASE);
    return 0;
}

/* A stub with no record was put back by another interposer, or copied here by the program. */
static int update_patched(struct slot *slot, const struct route *route, bool wanted,
                          uint64_t chosen)
{
    struct patch *patch = patch_at(slot->object, slot->address);
    bool recorded = patch && patch->route == route;
    void *original = recorded ? route->abi.original : route->end.abi.next;
    void *found = recorded ? patch->found : original;
    slots_lost += patch && !recorded && route->retired;
    slot->earlier = recorded ? patch->earlier : NULL;
    slot->beneath = route->beneath;
    if (wanted && recorded && patch->provisional)
        original = bind_early(slot, found);
    if (wanted && original)
        return patch_slot(slot, original, found, chosen);
    if (found && store(slot, found) == -EAGAIN)
        return -EAGAIN;
    patch_drop(slot->object, patch);
    return 0;
}

/* Someone else has written to a slot of ours. If it is still wanted, our hooks go in front of their
 * wrapper. If not, they may go on calling our stub, which must never run hooks again. */
static void note_loss(struct slot *slot, const struct patch *patch, bool wanted)
{
    bool wrapper = slot->value != patch->found && slot->value != patch->route->abi.original;
    slots_lost++;
    if ((wrapper || patch->earlier) && slot->value != definition(slot))
        slot->earlier = patch->earlier ? patch->earlier : patch->found;
    struct route *route = patch->route;
    slot->beneath = wrapper ? route->abi.original : route->beneath;
    if (wrapper && !wanted && !route->abi.hooks)
        route_retire(route, route->abi.original);
    if (!wrapper && route->witness && !route->retired) { /* the same wrapper again: see foreign.h */
        route_retire(route, route->beneath);
        any_retired = true;
    }
}

static int update_slot(struct slot *slot)
{
    uint64_t chosen;
    bool wanted = symbol_wants(slot->symbol, &slot->object->abi, &chosen);
    const struct route *route = route_at(slot->value);
    slot->provisional = false;
    slot->earlier = NULL;
    if (route)
        return update_patched(slot, route, wanted, chosen);
    struct patch *patch = patch_at(slot->object, slot->address);
    bool ours = leads_to_us(slot->value);
    if (ours && wanted)
        return 0;
    if (patch && !patch->is_data && !ours)
        note_loss(slot, patch, wanted);
    void *original = wanted ? original_of(slot) : NULL;
    int result = original ? patch_slot(slot, original, slot->value, chosen) : 0;
    if (!original || (result && result != -EAGAIN))
        patch_drop(slot->object, patch_at(slot->object, slot->address));
    return result;
}

/* Returns whether memory sufficed. */
RACY static bool update_import(struct object *object, const Elf64_Rela *relocation,
                               struct symbol *symbol)
{
    struct slot slot = {.object = object,
                        .symbol = symbol,
                        .relocation = relocation,
                        .type = ELF64_R_TYPE(relocation->r_info),
                        .symbol_index = ELF64_R_SYM(relocation->r_info),
                        .address = (void **)(object->image.bias + relocation->r_offset)};
    /* A text relocation is part of an instruction. */
    if (!(segments_flags_at(&object->segments, slot.address) & PF_W))
        return true;
    slot.value = LOAD(*slot.address, RELAXED);
    int result;
    while ((result = update_slot(&slot)) == -EAGAIN)
        ;
    if (result)
        object->refused = -result;
    return result != -ENOMEM;
}

static bool update_table(struct object *object, const struct relocations *table,
                         enum slots_scope scope)
{
    bool enough = true;
    for (const Elf64_Rela *r = table->first; r < table->end; r++) {
        const char *name = import_name(&object->image, r);
        struct symbol *symbol = name ? symbol_find(name) : NULL;
        if (symbol && (symbol->changed || (scope != SLOTS_CHANGED && symbol->hooks)))
            enough &= update_import(object, r, symbol);
    }
    return enough;
}

static bool update_by_index(struct object *object)
{
    bool enough = true;
    for (struct symbol *symbol = symbols_changed(); symbol; symbol = symbol->next_changed)
        for (const struct import *i = imports_bucket(object->imports, symbol->name); i; i = i->next)
            if (!strcmp(import_name(&object->image, i->relocation), symbol->name))
                enough &= update_import(object, i->relocation, symbol);
    return enough;
}

int slots_update(struct object *object, enum slots_scope scope)
{
    /* An index costs several scans to make, and starting up takes only a few. */
    enum { SCANS_BEFORE_INDEX = 12 };
    if ((object_is_self(object) && !objects_self_is_host) || !object->image.symbols)
        return 0;
    if (scope != SLOTS_CHANGED) {
        object->unbound = false;
        object->refused = 0;
    } else if (!object->imports && ++object->scans > SCANS_BEFORE_INDEX) {
        object->imports = imports_index(&object->image);
    }
    bool enough;
    if (scope == SLOTS_CHANGED && object->imports) {
        enough = update_by_index(object);
    } else {
        enough = update_table(object, &object->image.data, scope);
        enough &= update_table(object, &object->image.plt, scope);
    }
    window_close(&window);
    return enough ? 0
                  : fail(ENOMEM, "no memory or no stub is left to hook the calls of %s",
                         object->abi.path);
}

/* A lazy slot that we bound can outlive its definer, and goes back to being lazy. One that we took
 * back can outlive the interposer, which may not have known it for its own. */
void slots_unbind_dead(struct object *object)
{
    for (size_t i = 0; i < object->patch_capacity; i++) {
        struct patch *patch = &object->patches[i];
        if (!patch->route || patch->route->abi.original)
            continue;
        struct slot slot = {
            .object = object, .address = patch->address, .value = patch->route->abi.stub};
        store(&slot, patch->earlier ? patch->earlier : patch->found);
        patch_drop(object, patch);
        object->unbound = true;
    }
    window_close(&window);
}
