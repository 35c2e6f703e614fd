/* Objects that release memory by a system call of their own, which passes no slot and no site. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"
#include "audit/pid/interposers.h"
#include "base/parse.h"

/* An interposer finishes the calls that it has heard so, and reltap frees its own pages so. */
static bool is_excused(const struct object *object)
{
    const struct image *image = &object->image;
    return dynamic_is_libc(image) || dynamic_is_reltap(image) || image_is_static(image) ||
           interposer_of(object);
}

/* The address in the file of the first call of each kind, by its name. */
static json_t *find_releases(const struct image *image)
{
    static const char releases[] =
        "munmap|mremap|madvise|process_madvise|brk|shmdt|remap_file_pages";
    json_t *found = json_object();
    system_call_list calls = find_system_calls(image);
    bool is_ours = calls.count && (symbol_named(image, "reltap_plugin_entry") ||
                                   symbol_named(image, "reltap_debug"));
    EACH (call, calls)
        if (!is_ours && parse_choice(call->name, releases) >= 0 &&
            !json_object_get(found, call->name))
            json_object_set_new(found, call->name, json_integer((json_int_t)call->address));
    free(calls.items);
    return found;
}

static bool kernel_source_runs(const struct scan *scan)
{
    for (size_t i = 0; i < json_array_size(scan->reltaps); i++)
        EACH_IN (way, json_object_get(json_array_get(scan->reltaps, i), "coverage"), "sources")
            if (!strcmp(json_string_value(way), "kernel"))
                return true;
    return false;
}

void check_inline_calls(struct scan *scan, const struct object *object)
{
    if (is_excused(object))
        return;
    char *key = format_string("%" PRIu64 " %s", object->inode, object->path);
    json_t *found = json_incref(json_object_get(scan->options->inline_calls, key)), *address;
    if (!found) {
        found = find_releases(&object->image);
        json_object_set_nocheck(scan->options->inline_calls, key, found);
    }
    bool heard = kernel_source_runs(scan);
    const char *name;
    json_object_foreach (found, name, address) {
        json_t *entry =
            entry_add(scan, "inline", object, (uint64_t)json_integer_value(address), name);
        entry_judge(entry, heard ? "heard" : "missed",
                    !heard && scan->options->inline_is_finding ? FINDING_INLINE : NULL);
        json_object_set_new(entry, "cure", text_json(heard ? NULL : "RELTAP_SOURCES=all"));
    }
    json_decref(found);
    free(key);
}
