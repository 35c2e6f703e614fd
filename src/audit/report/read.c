#include "audit/report/read.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/text.h"
#include "base/record.h"

/* Whether a member is a number from 0 to `most`, or where that is allowed, null or absent. */
static bool has_count(const json_t *object, const char *key, double most, bool optional)
{
    const json_t *member = json_object_get(object, key);
    if (!json_is_number(member))
        return optional && (!member || json_is_null(member));
    return json_number_value(member) >= 0 && json_number_value(member) <= most;
}

static bool has_figure(const json_t *object, const char *key)
{
    return has_count(object, key, (double)LLONG_MAX, true);
}

static bool is_whole(const json_t *record, bool is_stats)
{
    bool whole = has_count(record, "schema_version", INT_MAX, false) &&
                 has_count(record, "rank", INT_MAX, true) &&
                 has_count(record, "size", INT_MAX, true) &&
                 json_is_array(json_object_get(record, is_stats ? "rows" : "caches"));
    EACH_IN (row, record, "rows")
        whole =
            whole && *text_of(row, "event") && has_figure(row, "count") && has_figure(row, "bytes");
    EACH_IN (cache, record, "caches") {
        whole = whole && *text_of(cache, "cache") && *text_of(cache, "state") &&
                has_figure(cache, "releases") && has_figure(cache, "missed") &&
                has_figure(cache, "missed_registered");
        EACH_IN (maker, cache, "missed_by")
            whole = whole && has_figure(maker, "missed");
    }
    return whole && has_figure(record, "uncounted");
}

enum { STATS_VERSION = 1 };

static const char FOREIGN[] = "neither a rank's record nor the JSON of stats";

static struct read_fault take(const json_t *record, struct merge *merge)
{
    bool is_record = !strcmp(text_of(record, "record"), RECORD_KIND);
    if (!is_record && !(json_object_get(record, "totals") && json_object_get(record, "uncounted")))
        return (struct read_fault){copy_string(FOREIGN), .foreign = true};
    long long version = number_of(record, "schema_version");
    int newest = RECORD_VERSION;
    if (!is_record)
        newest = STATS_VERSION;
    if (version > newest)
        return (struct read_fault){format_string(
            "has schema version %lld, and this patch-audit reads up to %d; use a newer one",
            version, newest)};
    if (!is_whole(record, !is_record))
        return (struct read_fault){copy_string("damaged: a member is missing or out of range")};
    (is_record ? merge_record : merge_stats)(merge, record);
    return (struct read_fault){0};
}

/* The next byte that is no space and no part of a byte order mark. It is left to be read. */
static int peek(FILE *file)
{
    int byte;
    while ((byte = getc(file)) > 0 && strchr(" \t\r\n\xef\xbb\xbf", byte))
        continue;
    return ungetc(byte, file);
}

struct read_fault read_records(FILE *file, struct merge *merge)
{
    struct read_fault fault = {0};
    size_t taken = 0;
    for (int next; !fault.cause && (next = peek(file)) != EOF; taken += !fault.cause) {
        json_error_t error;
        json_t *record = next == '{' ? json_loadf(file, JSON_DISABLE_EOF_CHECK, &error) : NULL;
        if (record)
            fault = take(record, merge);
        else if (next == '{')
            fault.cause = format_string("cut short or damaged: %s", error.text);
        else
            fault = (struct read_fault){copy_string(FOREIGN), .foreign = true};
        json_decref(record);
    }
    if (!fault.cause && (ferror(file) || !taken))
        fault.cause = copy_string(ferror(file) ? strerror(errno) : "the file is empty");
    if (!fault.cause || !taken)
        return fault;
    char *cause = format_string("after %zu record%s: %s", taken, plural(taken), fault.cause);
    free(fault.cause);
    return (struct read_fault){cause};
}
