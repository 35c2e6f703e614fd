/* All that is learned of a plugin before any of its code runs. */
#ifndef MONITOR_PLUGINS_INSPECT_H
#define MONITOR_PLUGINS_INSPECT_H

#include "monitor/plugins/manifest.h"
#include "monitor/plugins/options.h"

struct candidate {
    char *path; /* NULL if no file was found */
    struct manifest manifest;
    struct setting *settings;
};

/* Finds and checks what a spec names, into a zeroed candidate. Free it either way. */
int candidate_check(struct candidate *candidate, const char *spec);
void candidate_free(struct candidate *candidate);

/* Puts the plugin's name before the last error message, and returns `status`. */
int candidate_blame(const struct candidate *candidate, int status);

#endif
