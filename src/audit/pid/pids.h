/* Process ids as they are typed on a command line. */
#ifndef AUDIT_PIDS_H
#define AUDIT_PIDS_H

#include "audit/pid/process.h"

/* Each of the ids in `operands`, which ends with NULL, once; with `tree` their descendants too. An
 * operand may be a list. Exits if there is none, or if one is no id. The caller frees `items`. */
pid_list pids_from_words(char **operands, bool tree);

#endif
