/* Finding the ranks of a job among this node's processes. */
#ifndef AUDIT_RANKS_H
#define AUDIT_RANKS_H

#include "audit/pid/process.h"

/* Adds the ranks of a job, which is named as squeue does: 17, a step 17.0, or an array's task 17_3.
 * Reports an error if there is none. */
void ranks_of_job(const char *job, pid_list *found);

/* Reports an error for each launcher that has no rank below it. Ancestors come first in `tree`. */
void check_launchers(const pid_list *tree);

#endif
