/* Libraries that the program did not ask for: those preloaded, and the loader's auditors. */
#include <stdlib.h>
#include <string.h>

#include "audit/elf/symbols.h"
#include "audit/output/files.h"
#include "audit/pid/entry.h"

/* The order of loading shows a preloaded library only if the program does not need it too. */
static bool is_named_in(const char *list, const struct object *object)
{
    bool named = false;
    char *copy = copy_string(list ? list : ""), *rest = copy;
    for (const char *name; object->loaded_as && (name = strsep(&rest, " :"));)
        named |= *name && !strcmp(name, strchr(name, '/') ? object->loaded_as
                                                          : file_name(object->loaded_as));
    free(copy);
    return named;
}

void check_preloads(struct scan *scan)
{
    char *list = process_variable(&scan->process, "LD_PRELOAD");
    EACH (object, scan->loaded.objects) {
        bool audits = object->space && object->root == object && object->initial &&
                      symbol_named(&object->image, "la_version");
        bool preloaded =
            object->preloaded || (!object->space && object->initial && is_named_in(list, object));
        if (object->image.header && (audits || preloaded))
            entry_judge(entry_add(scan, "library", object, 0, NULL),
                        audits ? "auditing" : "preloaded",
                        scan->options->preload_is_finding ? FINDING_PRELOAD : NULL);
    }
    free(list);
}
