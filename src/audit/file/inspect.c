#include "audit/file/inspect.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "audit/output/cli.h"
#include "audit/output/text.h"

struct inspection {
    const struct image *image;
    const word_list *globs;
    json_t *functions; /* by raw name */
    json_t *troubles;  /* by function, why one of its system calls cannot be redirected */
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
    function = json_pack("{so sn sn sn sb s[] s[]}", "name", text_json(name), "verdict", "finding",
                         "reason", "defined", false, "slots", "system_calls");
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

static void note_system_calls(struct inspection *inspection)
{
    system_call_list calls = find_system_calls(inspection->image);
    EACH (call, calls) {
        if (!is_wanted(inspection, call->name))
            continue;
        json_array_append_new(
            json_object_get(function_named(inspection, call->name), "system_calls"),
            text_jsonf("0x%" PRIx64, call->address));
        if (call->trouble)
            json_object_set_new(inspection->troubles, call->name,
                                text_jsonf("makes the system call itself, and only the kernel "
                                           "source can hear that: %s",
                                           call->trouble));
    }
    free(calls.items);
}

/* Why it is harmless that the file's own calls to a function pass no slot, or NULL. */
static const char *excuse(const struct image *image, const char *function)
{
    if (dynamic_is_libc(image) && (is_memory_function(function) || !strcmp(function, "mprotect")))
        return "every program's C library does this, and the site source hears it";
    if (releases_only_its_own(image) && is_memory_function(function))
        return "it does this only for its own pages";
    if (is_allocation_operator(function) &&
        (dynamic_is_named(image, "libstdc++.so*") || dynamic_is_named(image, "libc++*.so*")))
        return "the C++ library's new and delete only call malloc and free";
    return NULL;
}

static void judge(const struct inspection *inspection, json_t *function)
{
    const struct image *image = inspection->image;
    bool is_heard = false;
    const char *verdict = VERDICT_HOOKABLE, *reason = NULL;
    if (image_is_static(image)) {
        verdict = VERDICT_STATIC;
        reason = "linked statically, so no call passes a slot";
    } else if (count_of(function, "system_calls")) {
        verdict = VERDICT_INLINE;
        reason = text_of(inspection->troubles, text_of(function, "name"));
        if (!*reason) {
            reason = "makes the system call itself, and the site source hears it";
            is_heard = !cli_names(VERDICT_INLINE);
        }
    } else if (!count_of(function, "slots")) {
        verdict = VERDICT_LOCAL;
        reason = "defined here with no slot, so any call from this file is direct";
    }
    const char *harmless = reason ? excuse(image, text_of(function, "name")) : NULL;
    json_object_set_new(function, "verdict", json_string(verdict));
    json_object_set_new(function, "finding",
                        text_json(reason && !harmless && !is_heard ? verdict : NULL));
    json_object_set_new(function, "reason", text_json(harmless ? harmless : reason));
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
        judge(inspection, *each);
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

json_t *inspect_image(const struct image *image, const char *path, const word_list *globs)
{
    struct inspection inspection = {image, globs, json_object(), json_object()};
    note_slots(&inspection);
    note_definitions(&inspection, image->symbols);
    note_definitions(&inspection, symbols_unstripped(image));
    note_system_calls(&inspection);
    /* A stripped static program may name no function, and yet none can be hooked. */
    if (image_is_static(image) && !json_object_size(inspection.functions))
        function_named(&inspection, "*");
    json_t *record =
        json_pack("{so ss ss ss so}", "path", text_json(path), "machine", image->cpu->name, "type",
                  type_of(image), "relro", relro_of(image), "functions", judge_all(&inspection));
    json_decref(inspection.functions);
    json_decref(inspection.troubles);
    return record;
}
