#include "audit/report/launches.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/text.h"

static int compare(const void *left, const void *right)
{
    const struct launch *one = left, *other = right;
    int order = strverscmp(one->job, other->job);
    order = order ? order : strverscmp(one->step, other->step);
    order = order ? order : one->has_ranks - other->has_ranks;
    return order ? order : one->size - other->size;
}

static struct launch *find_launch(struct launches *launches, const json_t *record)
{
    const char *job = text_of(record, "job"), *step = text_of(record, "step");
    struct launch *launch = allocate(1, sizeof *launch + strlen(job) + strlen(step) + 2);
    launch->step = memcpy(stpcpy(launch->job, job) + 1, step, strlen(step) + 1);
    launch->size = (int)number_of(record, "size");
    launch->has_ranks = json_is_number(json_object_get(record, "rank"));
    struct launch *known = *(struct launch **)checked(tsearch(launch, &launches->tree, compare));
    if (known == launch)
        *APPEND(launches->all) = launch;
    else
        free(launch);
    return known;
}

void launches_add(struct launches *launches, const json_t *record, const json_t *outcome)
{
    struct launch *launch = find_launch(launches, record);
    const char *host = text_of(record, "host");
    struct group *group = NULL;
    EACH (known, launch->groups)
        if (known->outcome == outcome)
            group = known;
    if (!group)
        *(group = APPEND(launch->groups)) = (struct group){outcome, copy_string(host)};
    if (strcmp(group->host, host) != 0)
        *group->host = '\0';
    group->count++;
    uintptr_t rank = (uintptr_t)number_of(record, "rank");
    if (launch->has_ranks)
        rank_set_add(&group->ranks, (struct span){rank, rank + 1});
}

static int compare_pointed(const void *left, const void *right)
{
    return compare(*(struct launch *const *)left, *(struct launch *const *)right);
}

void launches_sort(struct launches *launches)
{
    if (launches->all.count)
        qsort(launches->all.items, launches->all.count, sizeof(struct launch *), compare_pointed);
}

static void free_launch(void *pointer)
{
    struct launch *launch = pointer;
    EACH (group, launch->groups) {
        free(group->host);
        free(group->ranks.items);
    }
    free(launch->groups.items);
    free(launch);
}

void launches_free(struct launches *launches)
{
    tdestroy(launches->tree, free_launch);
    free(launches->all.items);
}
