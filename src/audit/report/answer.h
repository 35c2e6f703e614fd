/* From merged records to the members of the report, with its findings. */
#ifndef AUDIT_ANSWER_H
#define AUDIT_ANSWER_H

#include "audit/report/merge.h"

#define FINDING_UNSERVED "unserved-cache"
#define FINDING_STOPPED "stopped-cache"
#define FINDING_DIFFER "ranks-differ"
#define FINDING_MISSING "missing-rank"
#define FINDING_REGISTERED "missed-registered"
/* These two are findings only if --fail-on names them. */
#define FINDING_MISSED "missed-release"
#define FINDING_UNFINISHED "unfinished-rank"

/* The merge is good only for freeing afterwards. */
void answer_fill(json_t *report, struct merge *merge);

#endif
