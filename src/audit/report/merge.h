/* Adding records up. Nothing is kept of a record but its place in a set of ranks. */
#ifndef AUDIT_MERGE_H
#define AUDIT_MERGE_H

#include "audit/report/launches.h"

/* Each JSON object here is a table of rows, by a key that is made of the rows' names. */
struct merge {
    size_t records, stats_files;
    struct launches launches, stats_launches;
    /* All that a record says but its figures: {"mpi", "finished", "caches": [rows of `caches`]}. */
    json_t *outcomes;
    json_t *caches;             /* a row for each cache, state and reason */
    json_t *missed, *missed_by; /* for each cache, and for each cache and object */
    json_t *totals, *rows;      /* of stats */
    long long uncounted;
};

struct merge merge_begin(void);

/* The records have been checked. */
void merge_record(struct merge *merge, const json_t *record);
void merge_stats(struct merge *merge, const json_t *record);

void merge_free(struct merge *merge);

/* Adds to a member, and stops at the largest number. An absent or null member counts as 0. */
void add_to(json_t *row, const char *key, long long more);

#endif
