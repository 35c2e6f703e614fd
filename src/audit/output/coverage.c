#include "audit/output/coverage.h"

#include <reltap/loader.h>
#include <stdlib.h>

#include "audit/output/memory.h"
#include "audit/output/text.h"

static const char *const sources[] = {"reloc", "site", "kernel", NULL};
static const char *const ways[] = {"imported", "libc", "allocator", "inline", "file", NULL};

json_t *bit_names(uint32_t bits, const char *const *names)
{
    json_t *list = json_array();
    for (; *names; names++, bits >>= 1)
        if (bits & 1)
            json_array_append_new(list, json_string(*names));
    return list;
}

const char *way_name(uint32_t way)
{
    return way ? ways[__builtin_ctz(way)] : NULL;
}

const char *source_name(uint32_t source)
{
    return source ? sources[__builtin_ctz(source)] : NULL;
}

const char *plugin_state_name(uint32_t state)
{
    static const char *const names[] = {
        [RELTAP_PLUGIN_WAITING] = "waiting",
        [RELTAP_PLUGIN_READY] = "ready",
        [RELTAP_PLUGIN_ACTIVE] = "active",
        [RELTAP_PLUGIN_DECLINED] = "declined",
    };
    return state && state < COUNT(names) ? names[state] : "unknown";
}

json_t *coverage_json(const reltap_coverage *coverage)
{
    return json_pack("{so so so sb so}", "sources", bit_names(coverage->sources, sources), "ways",
                     bit_names(coverage->ways, ways), "late", bit_names(coverage->late, ways),
                     "cacheable", coverage->cacheable != 0, "reason",
                     text_jsonf("%.*s", (int)sizeof coverage->reason, coverage->reason));
}

char *coverage_text(const json_t *coverage)
{
    char *used = text_join(json_object_get(coverage, "sources"), "+");
    char *heard = text_join(json_object_get(coverage, "ways"), ", ");
    char *late = text_join(json_object_get(coverage, "late"), ", ");
    char *text =
        format_string("sources %s; hears %s%s%s; %s", *used ? used : "none",
                      *heard ? heard : "nothing", *late ? "; late for " : "", late,
                      json_is_true(json_object_get(coverage, "cacheable")) ? "safe to cache"
                                                                           : "not safe to cache");
    free(used);
    free(heard);
    free(late);
    return text;
}
