/* Which ranks of each launch gave which outcome. A launch is one run of srun or mpirun. */
#ifndef AUDIT_LAUNCHES_H
#define AUDIT_LAUNCHES_H

#include <stdbool.h>

#include "audit/report/rank_set.h"

/* The processes of a launch whose records say the same. */
struct group {
    const json_t *outcome;
    char *host;   /* empty if they ran on several */
    size_t count; /* more than `ranks` has, if a rank ran one program after another */
    rank_set ranks;
};

struct launch {
    ARRAY(struct group) groups;
    const char *step; /* "" if it is not known, and so is `job` */
    int size;         /* 0 if it is not known */
    bool has_ranks;   /* or else these are a job's other processes */
    char job[];
};

/* Empty when zeroed. */
struct launches {
    ARRAY(struct launch *) all;
    void *tree;
};

/* `outcome` is compared by its address, and must outlive the launches. */
void launches_add(struct launches *launches, const json_t *record, const json_t *outcome);

/* Puts `all` in order of job and step. */
void launches_sort(struct launches *launches);

void launches_free(struct launches *launches);

#endif
