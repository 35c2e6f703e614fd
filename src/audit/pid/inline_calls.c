/* Objects that release memory by a system call of their own, which passes no slot. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/functions.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"
#include "audit/pid/interposers.h"
#include "base/parse.h"

/* An interposer finishes the calls that it has heard so, and reltap frees its own pages so. */
static bool is_excused(const struct object *object)
{
    const struct image *image = &object->image;
    return dynamic_is_libc(image) || releases_only_its_own(image) || image_is_static(image) ||
           interposer_of(object);
}

/* By name, each call's address in the file, that of its run, and whether it can be redirected. */
static json_t *find_releases(const struct image *image)
{
    static const char releases[] =
        "munmap|mremap|madvise|process_madvise|brk|shmdt|remap_file_pages|syscall";
    json_t *found = json_object();
    system_call_list calls = find_system_calls(image);
    EACH (call, calls) {
        if (parse_choice(call->name, releases) < 0)
            continue;
        if (!json_object_get(found, call->name))
            json_object_set_new(found, call->name, json_array());
        json_array_append_new(
            json_object_get(found, call->name),
            json_pack("[IIb]", (json_int_t)call->address, (json_int_t)call->run, !call->trouble));
    }
    free(calls.items);
    return found;
}

static uint64_t address_in(const json_t *call, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(call, index));
}

static bool is_redirected(const struct scan *scan, const struct object *object, const json_t *call)
{
    EACH (site, scan->patches.sites)
        if (site->active && (site->address - object->bias == address_in(call, 0) ||
                             site->address - object->bias == address_in(call, 1)))
            return true;
    return false;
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
    json_t *found = json_incref(json_object_get(scan->options->inline_calls, key)), *calls;
    if (!found) {
        found = find_releases(&object->image);
        json_object_set_nocheck(scan->options->inline_calls, key, found);
    }
    const char *name;
    json_object_foreach (found, name, calls) {
        bool redirected = true, curable = true;
        for (size_t i = 0; i < json_array_size(calls); i++) {
            const json_t *call = json_array_get(calls, i);
            redirected &= is_redirected(scan, object, call);
            curable &= json_is_true(json_array_get(call, 2));
        }
        bool heard = redirected || kernel_source_runs(scan);
        json_t *entry =
            entry_add(scan, "inline", object, address_in(json_array_get(calls, 0), 0), name);
        entry_judge(entry, heard ? "heard" : "missed",
                    !heard && scan->options->inline_is_finding ? FINDING_INLINE : NULL);
        json_object_set_new(entry, "cure",
                            text_json(!heard && curable ? "patch-audit run --mpi" : NULL));
    }
    json_decref(found);
    free(key);
}
