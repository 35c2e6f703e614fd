/* Sets of ranks, kept as runs, so that all the ranks of a launch take no more room than one. */
#ifndef AUDIT_RANK_SET_H
#define AUDIT_RANK_SET_H

#include <jansson.h>

#include "audit/output/memory.h"
#include "base/span.h"

/* In order, and with a gap between each two. Empty when zeroed. Its owner frees `items`. */
typedef ARRAY(struct span) rank_set;

void rank_set_add(rank_set *set, struct span ranks);
void rank_set_add_all(rank_set *set, const rank_set *other);
void rank_set_remove_all(rank_set *set, const rank_set *other);
size_t rank_set_size(const rank_set *set);

/* A string such as "0-3,7". */
json_t *rank_set_json(const rank_set *set);

#endif
