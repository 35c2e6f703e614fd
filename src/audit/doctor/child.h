/* Trials run in a fresh copy of this program, which can be given other libraries and settings, and
 * can crash. */
#ifndef AUDIT_CHILD_H
#define AUDIT_CHILD_H

#include <jansson.h>

/* What follows "doctor" on such a copy's command line. */
#define CHILD_MARK "--as-child"

/* Returns the trial's record. `sources` and `preloads` (with colons between them) may be NULL. */
json_t *child_run(const char *trial, const char *sources, const char *preloads);

/* The copy's side: its arguments are the trial and the preloads. */
int child_main(const char *trial, const char *preloads);

#endif
