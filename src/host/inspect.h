/* All that is learned of a plugin before any of its code runs. */
#ifndef HOST_INSPECT_H
#define HOST_INSPECT_H

#include "host/manifest.h"
#include "host/options.h"

struct plugin_file {
    char *path; /* NULL if no file was found */
    struct manifest manifest;
    struct setting *settings;
    struct {
        bool chosen;    /* the user has given `fatal` */
        uint64_t fatal; /* signal_bit bits */
        int report;     /* 0 for none */
    } signals;          /* on which the user wants its last call */
};

/* Finds and checks what a spec names, into a zeroed file. Free it either way. */
int plugin_file_check(struct plugin_file *file, const char *spec);
void plugin_file_free(struct plugin_file *file);

/* Puts the plugin's name before the last error message, and returns `status`. */
int plugin_file_blame(const struct plugin_file *file, int status);

#endif
