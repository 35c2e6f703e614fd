#include "audit/file/inspect.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"

struct inspection {
    const struct image *image;
    const glob_list *globs;
    json_t *functions; /* by raw name */
};

static bool is_wanted(const struct inspection *inspection, const char *name)
{
    EACH (glob, *inspection->globs)
        if (*name && fnmatch(*glob, name, 0) == 0)
            return true;
    return !inspection->globs->count && is_memory_function(name);
}

static json_t *function_named(struct inspection *inspection, const char *name)
{
    json_t *function = json_object_get(inspection->functions, name);
    if (function)
        return function;
    function = json_pack("{so sn sn sb s[] s[]}", "name", text_json(name), "verdict", "reason",
                         "defined", false, "slots", "system_calls");
    json_object_set_new_nocheck(inspection->functions, name, function);
    return function;
}

static void note_slots(struct inspection *inspection)
{
    const struct image *image = inspection->image;
    EACH (slot, image->slots) {
        const char *name = symbol_name(image, slot->symbol);
        if (!is_wanted(inspection, name))
            continue;
        bool weak = ELF64_ST_BIND(image->symbols.items[slot->symbol].st_info) == STB_WEAK;
        json_array_append_new(
            json_object_get(function_named(inspection, name), "slots"),
            json_pack("{so ss so ss sb sb}", "offset", text_jsonf("0x%" PRIx64, slot->offset),
                      "relocation", image->cpu->relocations[slot->type].name, "version",
                      text_json(symbol_version(image, slot->symbol)), "binding",
                      slot->type == SLOT_JUMP && !image->binds_now ? "lazy" : "now", "weak", weak,
                      "relro", image_in_relro(image, slot->offset)));
    }
}

static void note_definitions(struct inspection *inspection, struct symbol_table table)
{
    EACH (symbol, table) {
        const char *name = string_at(&table, symbol->st_name);
        if (symbol_defines_function(symbol) && is_wanted(inspection, name))
            json_object_set_new(function_named(inspection, name), "defined", json_true());
    }
}

static void note_system_calls(struct inspection *inspection, const Elf64_Phdr *segment)
{
    const struct cpu *cpu = inspection->image->cpu;
    const uint8_t *code = inspection->image->bytes + segment->p_offset;
    uint32_t number = 0;
    for (size_t at = 0; cpu->idioms->next_system_call(code, segment->p_filesz, &at, &number);
         at++) {
        const char *name = system_call_name(cpu, number);
        if (name && is_wanted(inspection, name))
            json_array_append_new(json_object_get(function_named(inspection, name), "system_calls"),
                                  text_jsonf("0x%" PRIx64, segment->p_vaddr + at));
    }
}

static void judge(const struct image *image, json_t *function)
{
    const char *verdict = VERDICT_HOOKABLE, *reason = NULL;
    if (image_is_static(image)) {
        verdict = VERDICT_STATIC;
        reason = "linked statically, so no call passes a slot";
    } else if (json_array_size(json_object_get(function, "system_calls"))) {
        verdict = VERDICT_INLINE;
        reason = dynamic_is_libc(image)
                     ? "makes the system call itself, as the C library does"
                     : "makes the system call itself, which only the kernel can report";
    } else if (!json_array_size(json_object_get(function, "slots"))) {
        verdict = VERDICT_LOCAL;
        reason = "defined here with no slot, so any call from this file is direct";
    }
    json_object_set_new(function, "verdict", json_string(verdict));
    json_object_set_new(function, "reason", text_json(reason));
}

static int compare_functions(const void *one, const void *other)
{
    return strcmp(text_of(*(json_t *const *)one, "name"), text_of(*(json_t *const *)other, "name"));
}

static json_t *judge_all(const struct inspection *inspection)
{
    ARRAY(json_t *) sorted = {0};
    const char *name;
    json_t *function, *functions = json_array();
    json_object_foreach (inspection->functions, name, function)
        *APPEND(sorted) = function;
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_functions);
    EACH (each, sorted) {
        judge(inspection->image, *each);
        json_array_append(functions, *each);
    }
    free(sorted.items);
    return functions;
}

static const char *type_of(const struct image *image)
{
    if (image_is_static(image))
        return "static program";
    return image_is_program(image) ? "program" : "shared library";
}

static const char *relro_of(const struct image *image)
{
    if (!image_segment(image, PT_GNU_RELRO))
        return "none";
    return image->binds_now ? "full" : "partial";
}

json_t *inspect_image(const struct image *image, const char *path, const glob_list *globs)
{
    struct inspection inspection = {image, globs, json_object()};
    note_slots(&inspection);
    note_definitions(&inspection, image->symbols);
    note_definitions(&inspection, symbols_unstripped(image));
    EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_filesz)
            note_system_calls(&inspection, segment);
    /* A stripped static program may name no function, and yet none can be hooked. */
    if (image_is_static(image) && !json_object_size(inspection.functions))
        function_named(&inspection, "*");
    json_t *record =
        json_pack("{so ss ss ss so}", "path", text_json(path), "machine", image->cpu->name, "type",
                  type_of(image), "relro", relro_of(image), "functions", judge_all(&inspection));
    json_decref(inspection.functions);
    return record;
}
