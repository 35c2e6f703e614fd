#include "audit/pid/scan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/pid/compare.h"

enum { AGREEING_LOOKS = 3, MOST_LOOKS = 6, FIRST_PAUSE_US = 5000 };

struct look {
    json_t *record;
    char *failure;
    bool unsettled;
};

static void note(struct scan *scan, const struct object *object, const char *text)
{
    json_array_append_new(scan->notes, text_jsonf("%s: %s", object->path, text));
}

static void read_reltap(struct scan *scan)
{
    EACH (definition, scan->bindings.definitions) {
        const struct object *object = definition->object;
        if (!object || strcmp(symbol_name(&object->image, definition->symbol), "reltap_debug") != 0)
            continue;
        /* A program that names it has only a copy from its start, and nothing in its file. */
        if (!image_bytes(&object->image, definition_address(definition) - object->bias, 1))
            continue;
        json_t *copy =
            debug_block_read(&scan->patches, &scan->process, definition_address(definition));
        if (!copy) {
            note(scan, object,
                 "this reltap's debug block cannot be read, so its hooks look foreign");
            continue;
        }
        json_object_set_new(copy, "library", text_json(object->path));
        json_array_append_new(scan->reltaps, copy);
    }
}

static bool wants_code(const struct scan *scan, const struct object *object)
{
    if (scan->options->code != CODE_LIBC)
        return scan->options->code == CODE_ALL;
    return dynamic_is_libc(&object->image);
}

static void check_object(struct scan *scan, const struct object *object)
{
    if (!object->image.header) {
        note(scan, object, "cannot be read, or was being unloaded; not checked");
        return;
    }
    if (!check_slots(scan, object)) {
        note(scan, object, "was being loaded or unloaded; not checked");
        scan->loaded.unsettled = true;
        return;
    }
    if (image_is_static(&object->image))
        note(scan, object, "linked statically, so no call passes a slot");
    check_relro(scan, object);
    if (wants_code(scan, object)) {
        check_code(scan, object);
        check_inline_calls(scan, object);
    }
}

json_t *scan_objects(struct scan *scan)
{
    scan->entries = json_array();
    scan->compared = json_array();
    scan->notes = json_array();
    scan->reltaps = json_array();
    bindings_build(&scan->bindings, &scan->loaded, &scan->process);
    read_reltap(scan);
    EACH (object, scan->loaded.objects) {
        if (!object->repeated && !object_is_vdso(object))
            check_object(scan, object);
    }
    check_preloads(scan);
    check_conflicts(scan);
    check_caches(scan);
    return json_pack("{s[i] so sI sI so s[sssssss] so so so}", "pids", scan->process.pid, "program",
                     text_json(scan->loaded.objects.items[0].path), "objects",
                     (json_int_t)scan->loaded.objects.count, "slots", (json_int_t)scan->slots,
                     "code_compared", scan->compared, "looked_for", "slot", "code", "relro",
                     "conflict", "library", "cache", "inline", "notes", scan->notes, "entries",
                     scan->entries, "reltap", scan->reltaps);
}

void scan_free(struct scan *scan)
{
    free(scan->hooks.items);
    reltap_patches_free(&scan->patches);
    bindings_free(&scan->bindings);
    loaded_free(&scan->loaded);
    process_close(&scan->process);
}

static struct look take_look(pid_t pid, const struct scan_options *options)
{
    struct scan scan = {.options = options};
    struct look look = {.failure = process_open(&scan.process, pid)};
    if (!look.failure) {
        const char *cause = loaded_read(&scan.loaded, &scan.process);
        look.record = cause ? NULL : scan_objects(&scan);
        process_word(&scan.process, scan.process.program_headers);
        if (image_any_shrank())
            cause = "one of its files was cut short while it was being read";
        if (scan.process.gone)
            cause = "exited, or ran another program, while it was being read";
        look.failure = cause ? copy_string(cause) : NULL;
        look.unsettled = scan.loaded.unsettled && !scan.process.gone;
    }
    scan_free(&scan);
    return look;
}

/* The process runs on, so a look can catch the loader or an interposer halfway. A finding is
 * believed only once three looks in a row have it. */
json_t *scan_process(pid_t pid, const struct scan_options *options)
{
    struct look look = take_look(pid, options);
    for (int i = 1, agreeing = 1; i < MOST_LOOKS && agreeing < AGREEING_LOOKS; i++) {
        if (!look.unsettled && (look.failure || !count_findings(look.record)))
            break;
        usleep(FIRST_PAUSE_US << (i - 1));
        struct look next = take_look(pid, options);
        agreeing = !next.unsettled && same_findings(look.record, next.record) ? agreeing + 1 : 1;
        if (i > MOST_LOOKS - AGREEING_LOOKS && look.record && next.record)
            keep_shared_findings(next.record, look.record);
        json_decref(look.record);
        free(look.failure);
        look = next;
    }
    if (!look.failure)
        return look.record;
    char subject[32];
    snprintf(subject, sizeof subject, "pid %d", pid);
    report_error(subject, "%s", look.failure);
    free(look.failure);
    json_decref(look.record);
    return NULL;
}
