#include "audit/pid/baseline.h"

#include <stdlib.h>
#include <string.h>

#include "audit/output/files.h"
#include "audit/output/memory.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/pid/compare.h"

/* What has gone is printed from the baseline, which anyone may have written. */
static bool is_escaped(json_t *value)
{
    const char *key;
    json_t *member;
    bool escaped = !json_is_string(value) || text_is_printable(json_string_value(value));
    json_object_foreach (value, key, member)
        escaped = escaped && is_escaped(member);
    for (size_t i = 0; i < json_array_size(value); i++)
        escaped = escaped && is_escaped(json_array_get(value, i));
    return escaped;
}

static bool is_whole(json_t *report)
{
    bool whole = json_is_array(json_object_get(report, "processes")) && is_escaped(report);
    EACH_IN (process, report, "processes") {
        whole = whole && *text_of(process, "program") &&
                json_is_array(json_object_get(process, "entries"));
        EACH_IN (entry, process, "entries")
            whole = whole && *text_of(entry, "kind") && *text_of(entry, "state");
    }
    return whole;
}

static char *find_fault(json_t *report)
{
    long long version = number_of(report, "schema_version");
    if (version > REPORT_SCHEMA_VERSION)
        return format_string("has schema version %lld, and this patch-audit reads up to %d; use a "
                             "newer one",
                             version, REPORT_SCHEMA_VERSION);
    if (version < 1 || strcmp(text_of(report, "command"), "pid") != 0)
        return copy_string("not a report of 'patch-audit pid --format json'");
    if (json_is_string(json_object_get(report, "baseline")))
        return copy_string("lists only changes; make the baseline without --baseline");
    return is_whole(report) ? NULL : copy_string("the report is damaged");
}

json_t *baseline_parse(const char *text, size_t size, char **cause)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = size >= 3 && !memcmp(text, byte_order_mark, 3) ? 3 : 0;
    json_error_t error;
    json_t *report = json_loadb(text + skipped, size - skipped, 0, &error);
    *cause = report ? find_fault(report)
                    : format_string("not JSON in UTF-8: line %d: %s", error.line, error.text);
    if (!*cause)
        return report;
    json_decref(report);
    return NULL;
}

/* 0 if the earlier record is of another program. */
static int kinship(const json_t *earlier, const json_t *process)
{
    const char *then = text_of(earlier, "program"), *now = text_of(process, "program");
    if (strcmp(file_name(then), file_name(now)) != 0)
        return 0;
    if (has_pid_of(earlier, process))
        return 4;
    return 1 + !strcmp(then, now) + are_alike(earlier, process);
}

void baseline_apply(const json_t *baseline, json_t *process)
{
    const json_t *closest = NULL;
    int best = 0;
    EACH_IN (earlier, baseline, "processes") {
        int score = kinship(earlier, process);
        if (score > best) {
            closest = earlier;
            best = score;
        }
    }
    if (!closest)
        json_array_append_new(json_object_get(process, "notes"),
                              json_string("the baseline lacks this program, so everything is new"));
    keep_changes(process, closest);
}
