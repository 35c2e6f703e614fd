#include "audit/report/merge.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/text.h"

struct merge merge_begin(void)
{
    return (struct merge){.outcomes = json_object(),
                          .caches = json_object(),
                          .missed = json_object(),
                          .missed_by = json_object(),
                          .totals = json_object(),
                          .rows = json_object()};
}

static long long sum(long long one, long long other)
{
    return __builtin_add_overflow(one, other, &one) ? LLONG_MAX : one;
}

void add_to(json_t *row, const char *key, long long more)
{
    json_object_set_new(row, key, json_integer(sum(number_of(row, key), more)));
}

/* Adds the figures named, which end with NULL. One that no record knows stays null. */
static void add_figures(json_t *row, const json_t *from, const char *const *figures)
{
    for (; *figures; figures++) {
        if (json_is_number(json_object_get(from, *figures)))
            add_to(row, *figures, number_of(from, *figures));
        else if (!json_object_get(row, *figures))
            json_object_set_new(row, *figures, json_null());
    }
}

static void extend_key(char **key, const char *part)
{
    char *longer = format_string("%s%zu:%s", *key ? *key : "", strlen(part), part);
    free(*key);
    *key = longer;
}

/* The table's row that has the same texts as `from` under `names`, which end with NULL. */
static json_t *find_row(json_t *table, const json_t *from, const char *const *names)
{
    char *key = NULL;
    for (const char *const *name = names; *name; name++)
        extend_key(&key, text_of(from, *name));
    json_t *row = json_object_get(table, key);
    if (!row) {
        json_object_set_new(table, key, row = json_object());
        for (; *names; names++)
            json_object_set_new(row, *names,
                                text_json(json_string_value(json_object_get(from, *names))));
    }
    free(key);
    return row;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void merge_missed(struct merge *merge, const json_t *cache)
{
    if (!json_is_number(json_object_get(cache, "missed")))
        return;
    json_t *row = find_row(merge->missed, cache, NAMES("cache"));
    add_figures(row, cache, NAMES("missed", "missed_registered"));
    add_to(row, "registrations_unseen",
           json_is_number(json_object_get(cache, "missed_registered"))
               ? 0
               : number_of(cache, "missed"));
    EACH_IN (maker, cache, "missed_by") {
        json_t *names = json_pack("{ss sO?}", "cache", text_of(cache, "cache"), "object",
                                  json_object_get(maker, "object"));
        add_figures(find_row(merge->missed_by, names, NAMES("cache", "object")), maker,
                    NAMES("missed", "missed_registered"));
        json_decref(names);
    }
}

/* Takes over `caches`. */
static const json_t *find_outcome(struct merge *merge, bool mpi, bool finished, json_t *caches)
{
    char *key = format_string("%d%d", mpi, finished);
    for (size_t i = 0; i < json_array_size(caches); i++) {
        char *longer = format_string("%s %p", key, (void *)json_array_get(caches, i));
        free(key);
        key = longer;
    }
    if (!json_object_get(merge->outcomes, key))
        json_object_set_new(
            merge->outcomes, key,
            json_pack("{sb sb sO}", "mpi", mpi, "finished", finished, "caches", caches));
    const json_t *outcome = json_object_get(merge->outcomes, key);
    json_decref(caches);
    free(key);
    return outcome;
}

void merge_record(struct merge *merge, const json_t *record)
{
    json_t *caches = json_array();
    EACH_IN (cache, record, "caches") {
        json_t *row = find_row(merge->caches, cache, NAMES("cache", "state", "detail"));
        add_to(row, "releases", number_of(cache, "releases"));
        json_array_append(caches, row);
        merge_missed(merge, cache);
    }
    bool mpi = !json_is_false(json_object_get(record, "mpi"));
    launches_add(&merge->launches, record,
                 find_outcome(merge, mpi, *text_of(record, "end"), caches));
    merge->records++;
}

void merge_stats(struct merge *merge, const json_t *record)
{
    EACH_IN (row, record, "rows") {
        add_figures(find_row(merge->totals, row, NAMES("event")), row, NAMES("count", "bytes"));
        add_figures(find_row(merge->rows, row, NAMES("event", "cause", "object")), row,
                    NAMES("count", "bytes"));
    }
    merge->uncounted = sum(merge->uncounted, number_of(record, "uncounted"));
    launches_add(&merge->stats_launches, record, find_outcome(merge, true, true, json_array()));
    merge->stats_files++;
}

void merge_free(struct merge *merge)
{
    launches_free(&merge->launches);
    launches_free(&merge->stats_launches);
    json_t *tables[] = {merge->outcomes,  merge->caches, merge->missed,
                        merge->missed_by, merge->totals, merge->rows};
    for (size_t i = 0; i < COUNT(tables); i++)
        json_decref(tables[i]);
}
