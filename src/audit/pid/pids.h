/* Process ids as they are typed on a command line. */
#ifndef AUDIT_PIDS_H
#define AUDIT_PIDS_H

#include "audit/pid/process.h"

/* Each of the ids in `operands`, which ends with NULL, once. An operand may be a list. Exits if
 * there is none, or if one is no id. The caller frees `items`. */
pid_list pids_from_words(char **operands);

bool pids_have(const pid_list *pids, pid_t pid);

/* These add none twice. */
void pids_add(pid_list *pids, pid_t pid);
void pids_add_descendants(pid_list *pids);

#endif
