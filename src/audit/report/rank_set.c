#include "audit/report/rank_set.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/text.h"

/* The index of the first run that ends at `rank` or later. */
static size_t first_reaching(const rank_set *set, uintptr_t rank)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].end < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void rank_set_add(rank_set *set, struct span ranks)
{
    if (span_is_empty(ranks))
        return;
    size_t first = first_reaching(set, ranks.start), after = first;
    for (; after < set->count && set->items[after].start <= ranks.end; after++)
        ranks = span_union(ranks, set->items[after]);
    size_t later = set->count - after;
    if (after == first)
        (void)APPEND(*set);
    memmove(set->items + first + 1, set->items + after, later * sizeof ranks);
    set->items[first] = ranks;
    set->count = first + 1 + later;
}

void rank_set_add_all(rank_set *set, const rank_set *other)
{
    EACH (run, *other)
        rank_set_add(set, *run);
}

void rank_set_remove_all(rank_set *set, const rank_set *other)
{
    rank_set left = {0};
    EACH (run, *set) {
        struct span rest = *run;
        for (size_t i = first_reaching(other, rest.start);
             i < other->count && other->items[i].start < rest.end; i++) {
            rank_set_add(&left, (struct span){rest.start, other->items[i].start});
            rest.start = other->items[i].end;
        }
        rank_set_add(&left, rest);
    }
    free(set->items);
    *set = left;
}

size_t rank_set_size(const rank_set *set)
{
    size_t size = 0;
    EACH (run, *set)
        size += run->end - run->start;
    return size;
}

json_t *rank_set_json(const rank_set *set)
{
    json_t *runs = json_array();
    EACH (run, *set)
        json_array_append_new(runs,
                              run->end - run->start == 1
                                  ? text_jsonf("%" PRIuPTR, run->start)
                                  : text_jsonf("%" PRIuPTR "-%" PRIuPTR, run->start, run->end - 1));
    char *text = text_join(runs, ",");
    json_t *string = json_string(text);
    free(text);
    json_decref(runs);
    return string;
}
