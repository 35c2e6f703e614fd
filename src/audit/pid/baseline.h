/* An earlier report, as --baseline reads it. */
#ifndef AUDIT_BASELINE_H
#define AUDIT_BASELINE_H

#include <jansson.h>

/* The report, or NULL with a `cause` that the caller frees. */
json_t *baseline_parse(const char *text, size_t size, char **cause);

/* Cuts a process's record down to what has changed. */
void baseline_apply(const json_t *baseline, json_t *process);

#endif
