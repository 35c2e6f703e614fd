#include "audit/report/answer.h"

#include <stdlib.h>
#include <string.h>

#include "audit/output/cli.h"
#include "audit/output/report.h"
#include "audit/output/text.h"

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* The sum borrows its host's name, and has none if there are several. */
static void add_group(struct group *sum, const struct group *group)
{
    bool same_host = !sum->count || (sum->host && !strcmp(sum->host, group->host));
    sum->host = same_host ? group->host : NULL;
    sum->count += group->count;
    rank_set_add_all(&sum->ranks, &group->ranks);
}

static json_t *name_or_null(const char *name)
{
    return text_json(name && *name ? name : NULL);
}

/* Adds an entry to the row's list of places. */
static void add_place(json_t *row, const struct launch *launch, const struct group *group)
{
    json_t *place = json_pack("{so so so so sI}", "job", name_or_null(launch->job), "step",
                              name_or_null(launch->step), "ranks", rank_set_json(&group->ranks),
                              "host", name_or_null(group->host), "count", (json_int_t)group->count);
    json_array_append_new(json_object_get(row, "where"), place);
}

/* Counts some ranks in a row such as "missing", and frees their set. */
static void add_ranks(json_t *row, const struct launch *launch, struct group *group)
{
    add_to(row, "count", (long long)group->count);
    if (group->count)
        add_place(row, launch, group);
    free(group->ranks.items);
}

/* A script that starts the real program leaves a record too, and that is no second rank. */
static void drop_wrappers(struct launch *launch)
{
    rank_set with_mpi = {0};
    EACH (group, launch->groups)
        if (is_set(group->outcome, "mpi"))
            rank_set_add_all(&with_mpi, &group->ranks);
    EACH (group, launch->groups) {
        size_t before = rank_set_size(&group->ranks);
        if (is_set(group->outcome, "mpi") || !before)
            continue;
        rank_set_remove_all(&group->ranks, &with_mpi);
        group->count = group->count * rank_set_size(&group->ranks) / before;
    }
    free(with_mpi.items);
}

static struct group find_missing(const struct launch *launch, const struct group *seen)
{
    struct group missing = {0};
    size_t size = (size_t)launch->size;
    if (!launch->has_ranks)
        return missing;
    EACH (run, seen->ranks)
        size = MAX(size, run->end);
    rank_set_add(&missing.ranks, (struct span){0, size});
    rank_set_remove_all(&missing.ranks, &seen->ranks);
    missing.count = rank_set_size(&missing.ranks);
    /* Launches that have no names are counted as one, so each rank should be there equally often.
     */
    if (!*launch->step && launch->size && !missing.count)
        missing.count = (size - seen->count % size) % size;
    return missing;
}

static const char *finding_of_state(const char *state)
{
    return !strcmp(state, "declined")  ? FINDING_UNSERVED
           : !strcmp(state, "stopped") ? FINDING_STOPPED
                                       : NULL;
}

/* The processes of a launch that are counted in one row of the caches. */
struct share {
    json_t *row;
    struct group group;
};
typedef ARRAY(struct share) share_list;

static share_list find_shares(const struct launch *launch)
{
    share_list shares = {0};
    EACH (group, launch->groups) {
        EACH_IN (row, group->outcome, "caches") {
            struct share *share = NULL;
            EACH (known, shares)
                share = known->row == row ? known : share;
            if (!share)
                (share = APPEND(shares))->row = row;
            if (group->count)
                add_group(&share->group, group);
        }
    }
    return shares;
}

static bool have_same(const json_t *one, const json_t *other, const char *key)
{
    return !strcmp(text_of(one, key), text_of(other, key));
}

/* Whether at least as many ranks of the launch have the same cache in another state. */
static bool differs(const share_list *shares, const struct share *share)
{
    size_t alike = 0, unlike = 0;
    EACH (other, *shares)
        if (have_same(other->row, share->row, "cache"))
            *(have_same(other->row, share->row, "state") ? &alike : &unlike) += other->group.count;
    return unlike >= alike;
}

static void count_caches(const struct launch *launch)
{
    share_list shares = find_shares(launch);
    EACH (share, shares) {
        if (!share->group.count)
            continue;
        bool odd = launch->has_ranks && differs(&shares, share);
        add_to(share->row, "count", (long long)share->group.count);
        add_to(share->row, "differing", odd ? (long long)share->group.count : 0);
        if (!json_object_get(share->row, "where"))
            json_object_set_new(share->row, "where", json_array());
        if (odd || finding_of_state(text_of(share->row, "state")))
            add_place(share->row, launch, &share->group);
    }
    EACH (share, shares)
        free(share->group.ranks.items);
    free(shares.items);
}

static void count_launch(json_t *report, struct launch *launch, bool of_stats)
{
    drop_wrappers(launch);
    count_caches(launch);
    json_t *summary = json_object_get(report, "summary");
    struct group seen = {0}, unfinished = {0}, without_mpi = {0};
    EACH (group, launch->groups) {
        add_group(&seen, group);
        if (group->count && !is_set(group->outcome, "finished"))
            add_group(&unfinished, group);
        if (group->count && launch->has_ranks && !is_set(group->outcome, "mpi"))
            add_group(&without_mpi, group);
    }
    /* A rank's children have stats too. */
    if (of_stats && launch->has_ranks && *launch->step)
        seen.count = rank_set_size(&seen.ranks);
    add_to(summary, launch->has_ranks ? "ranks" : "other_processes", (long long)seen.count);
    struct group missing = find_missing(launch, &seen);
    add_ranks(json_object_get(report, "missing"), launch, &missing);
    add_ranks(json_object_get(report, "unfinished"), launch, &unfinished);
    add_ranks(json_object_get(report, "without_mpi"), launch, &without_mpi);
    free(seen.ranks.items);
}

/* Outside a scheduler each launch is a job. */
static void count_launches(json_t *report, struct launches *launches, bool of_stats)
{
    const char *job = "";
    launches_sort(launches);
    EACH (each, launches->all) {
        struct launch *launch = *each;
        add_to(json_object_get(report, "summary"), "jobs",
               *launch->job ? strcmp(launch->job, job) != 0 : launch->has_ranks);
        job = launch->job;
        count_launch(report, launch, of_stats);
    }
}

static void set_finding(json_t *report, json_t *row, const char *kind)
{
    json_object_set_new(row, "finding", text_json(kind));
    add_to(json_object_get(report, "summary"), "findings", kind != NULL);
    if (kind)
        report_finding(kind);
}

static const char *if_asked(const char *kind, bool found)
{
    return found && cli_fails_on(kind) ? kind : NULL;
}

/* A row that is two kinds of finding shows the graver, and fails on either. */
static void judge(json_t *report)
{
    EACH_IN (row, report, "caches") {
        const char *kind = finding_of_state(text_of(row, "state"));
        if (number_of(row, "differing"))
            report_finding(FINDING_DIFFER);
        set_finding(report, row, !kind && number_of(row, "differing") ? FINDING_DIFFER : kind);
    }
    EACH_IN (row, report, "missed") {
        const char *kind = if_asked(FINDING_MISSED, number_of(row, "missed"));
        if (kind)
            report_finding(kind);
        set_finding(report, row, number_of(row, "missed_registered") ? FINDING_REGISTERED : kind);
    }
    json_t *missing = json_object_get(report, "missing");
    json_t *unfinished = json_object_get(report, "unfinished");
    set_finding(report, missing, number_of(missing, "count") ? FINDING_MISSING : NULL);
    set_finding(report, unfinished, if_asked(FINDING_UNFINISHED, number_of(unfinished, "count")));
}

struct entry {
    const char *key;
    json_t *row;
    long long registered, weight;
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *one = left, *other = right;
    int order = strcasecmp(text_of(one->row, "cache"), text_of(other->row, "cache"));
    order = order ? order
                  : (one->registered < other->registered) - (one->registered > other->registered);
    order = order ? order : (one->weight < other->weight) - (one->weight > other->weight);
    return order ? order : strcmp(one->key, other->key);
}

/* A table's rows that have the member `weight`, by their cache and then from the heaviest down.
 * Releases of registered memory outweigh any others. */
static json_t *list_rows(json_t *table, const char *weight)
{
    ARRAY(struct entry) entries = {0};
    const char *key;
    json_t *row, *list = json_array();
    json_object_foreach (table, key, row)
        if (json_object_get(row, weight))
            *APPEND(entries) = (struct entry){key, row, number_of(row, "missed_registered"),
                                              number_of(row, weight)};
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_entries);
    EACH (entry, entries)
        json_array_append(list, entry->row);
    free(entries.items);
    return list;
}

void answer_fill(json_t *report, struct merge *merge)
{
    json_object_update_new(report,
                           json_pack("{s{si si si sI si} sn sn sn}", "summary", "jobs", 0, "ranks",
                                     0, "other_processes", 0, "records", (json_int_t)merge->records,
                                     "findings", 0, "caches", "missed", "missed_by"));
    static const char *const LISTS_OF_RANKS[] = {"missing", "unfinished", "without_mpi"};
    for (size_t i = 0; i < COUNT(LISTS_OF_RANKS); i++)
        json_object_set_new(report, LISTS_OF_RANKS[i], json_pack("{si s[]}", "count", 0, "where"));
    count_launches(report, merge->records ? &merge->launches : &merge->stats_launches,
                   !merge->records);
    json_object_set_new(report, "caches", list_rows(merge->caches, "count"));
    json_object_set_new(report, "missed", list_rows(merge->missed, "missed"));
    json_object_set_new(report, "missed_by", list_rows(merge->missed_by, "missed"));
    json_object_set_new(report, "stats",
                        json_pack("{sI sI so so}", "processes", (json_int_t)merge->stats_files,
                                  "uncounted", (json_int_t)merge->uncounted, "totals",
                                  list_rows(merge->totals, "count"), "rows",
                                  list_rows(merge->rows, "count")));
    judge(report);
}
