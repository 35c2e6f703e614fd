#include "import/json.h"

void json_add_count(struct text *text, const char *before, int64_t count)
{
    text_add(text, before);
    if (count < 0)
        text_add(text, "null");
    else
        text_number(text, (uint64_t)count, 10, 1);
}

void json_add_string(struct text *text, const char *before, const char *string, size_t limit)
{
    text_add(text, before);
    text_add(text, string ? "\"" : "null");
    if (!string)
        return;
    text_escaped(text, string, true, limit);
    text_add(text, "\"");
}

void json_add_cache(struct text *text, const char *before, enum cache cache)
{
    struct cache_summary summary = cache_summary(cache);
    text_add(text, before);
    json_add_string(text, "\"cache\":", summary.name, LONGEST_PATH);
    json_add_string(text, ",\"state\":", cache_state_name(summary.state), LONGEST_PATH);
    json_add_count(text, ",\"releases\":", (int64_t)summary.releases);
    json_add_string(text, ",\"detail\":", summary.detail, 512);
    json_add_count(text, ",\"uncached\":", (int64_t)summary.uncached);
    json_add_count(text, ",\"missed\":", summary.missed);
    json_add_count(text, ",\"missed_registered\":", summary.missed_registered);
    text_add(text, ",\"missed_by\":[");
    for (size_t i = 0; summary.missed > 0 && i < RELEASERS && summary.releasers[i].path; i++) {
        const struct releaser *releaser = &summary.releasers[i];
        json_add_string(text, i ? ",{\"object\":" : "{\"object\":", releaser->path, LONGEST_PATH);
        json_add_count(text, ",\"missed\":", (int64_t)releaser->missed);
        json_add_count(text, ",\"missed_registered\":",
                       summary.missed_registered < 0 ? -1 : (int64_t)releaser->missed_registered);
        text_add(text, "}");
    }
    text_add(text, "]}");
}
