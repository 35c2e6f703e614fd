/* Comparing processes' records, whatever their load addresses. */
#ifndef AUDIT_COMPARE_H
#define AUDIT_COMPARE_H

#include <jansson.h>
#include <stdbool.h>

size_t count_findings(const json_t *process);
bool same_findings(const json_t *one, const json_t *other);

/* Drops the findings that `other` lacks. */
void keep_shared_findings(json_t *process, const json_t *other);

/* Whether two processes differ only in their pids and counters. */
bool are_alike(const json_t *one, const json_t *other);

/* Whether an earlier record lists the pid of a process. */
bool has_pid_of(const json_t *earlier, const json_t *process);

/* Leaves what is not in `earlier`, marked "new", and adds what is only there, marked "gone". */
void keep_changes(json_t *process, const json_t *earlier);

#endif
