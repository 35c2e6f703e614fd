#include "audit/attach/allocator.h"

#include <stdlib.h>

#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "decoder/step.h"

/* Where a function's calls and jumps lead. */
struct exits {
    ARRAY(const uint8_t *) functions;
    bool is_whole;     /* all of it could be decoded */
    bool has_computed; /* a call or jump through a pointer */
};

/* An empty one if the unwind table has none there. */
static struct function function_holding(const struct allocator_code *allocator, uintptr_t place)
{
    const struct code *code = &allocator->code;
    if (place < (uintptr_t)code->start || place >= (uintptr_t)code->end)
        return (struct function){0};
    struct function function = code_function(code, (const uint8_t *)place);
    return place < (uintptr_t)function.end ? function : (struct function){0};
}

/* The table lists the whole PLT as one function. Each of its entries jumps through a slot. */
static bool is_in_plt(const struct allocator_code *allocator, const uint8_t *place)
{
    struct jump jump;
    return allocator->code.end - place >= IDIOM_MAX_LENGTH &&
           allocator->image->cpu->idioms->decode_jump(place, 0, &jump) && jump.indirect;
}

static struct exits exits_of(const struct allocator_code *allocator, struct function function)
{
    struct exits exits = {0};
    struct step step = {.next = function.start};
    while (step.next < function.end &&
           allocator->image->cpu->instructions->decode(step.next, function.end, &step)) {
        uintptr_t place = step.calls ? step.callee : step.target;
        const uint8_t *start = function_holding(allocator, place).start;
        exits.has_computed |= !place && (step.calls || step.dispatches);
        if (start && start != function.start && !is_in_plt(allocator, (const uint8_t *)place))
            *APPEND(exits.functions) = start;
        exits.is_whole = step.next == function.end;
    }
    return exits;
}

static bool is_listed(const struct allocator_code *allocator, size_t from, const uint8_t *start)
{
    for (size_t i = from; i < allocator->functions.count; i++)
        if (allocator->functions.items[i] == start)
            return true;
    return false;
}

static void add_function(struct allocator_code *allocator, const uint8_t *start)
{
    allocator->is_known &= start != NULL;
    if (start && !is_listed(allocator, 0, start))
        *APPEND(allocator->functions) = start;
}

void allocator_code_find(struct allocator_code *found, const struct image *image)
{
    static const char *const entries[] = {"malloc",   "free",          "calloc",         "realloc",
                                          "memalign", "aligned_alloc", "posix_memalign", "valloc"};
    const Elf64_Phdr *segment = image_segment_at(image, symbol_named(image, "malloc")->st_value);
    *found = (struct allocator_code){.image = image, .is_known = segment != NULL};
    if (!segment)
        return;
    found->code = code_of_segment(image, segment);
    found->to_address = segment->p_vaddr - (uintptr_t)found->code.start;
    for (size_t i = 0; i < COUNT(entries); i++) {
        const Elf64_Sym *symbol = symbol_named(image, entries[i]);
        if (symbol)
            add_function(found,
                         function_holding(found, symbol->st_value - found->to_address).start);
    }
    found->entries = found->functions.count;
    for (size_t i = 0; found->is_known && i < found->functions.count; i++) {
        const uint8_t *start = found->functions.items[i];
        struct exits exits = exits_of(found, function_holding(found, (uintptr_t)start));
        /* A malloc that goes on through a pointer may only be a front for the real one. */
        found->is_known =
            exits.is_whole && (i > 0 || !(exits.has_computed || is_in_plt(found, start)));
        EACH (function, exits.functions)
            add_function(found, *function);
        free(exits.functions.items);
    }
}

bool allocator_code_holds(const struct allocator_code *allocator, uint64_t address)
{
    struct function function = function_holding(allocator, address - allocator->to_address);
    if (!allocator->is_known || !function.start || is_listed(allocator, 0, function.start))
        return true;
    struct exits exits = exits_of(allocator, function);
    bool enters = !exits.is_whole;
    EACH (callee, exits.functions)
        enters |= is_listed(allocator, allocator->entries, *callee);
    free(exits.functions.items);
    return enters;
}
