/* A plugin's descriptor, as its file gives it. */
#ifndef HOST_MANIFEST_H
#define HOST_MANIFEST_H

#include "host/elf_file.h"

#include <reltap/plugin.h>

#define DESCRIPTOR_SYMBOL "reltap_plugin_entry"

enum { MAX_OPTIONS = 64, HOST_OPTIONS = 2 };

/* The options that a plugin with a last call gets from the host, unless it has those names itself.
 */
extern const reltap_option FATAL_OPTION, SIGNAL_OPTION;

struct manifest {
    reltap_plugin_info info; /* its strings are in the file's copy */
    bool has_destructors;
    struct elf_file elf;
    reltap_option options[MAX_OPTIONS];
    const reltap_option *option_list[MAX_OPTIONS + HOST_OPTIONS + 1];
};

/* Fills in a zeroed manifest as far as it can. The message of a failure does not name the file.
 * Free its `elf` either way. */
int manifest_read(struct manifest *manifest, const char *path);

/* Copies a descriptor of any length that this library can use, and refuses any other. */
int descriptor_read(reltap_plugin_descriptor *ours, const reltap_plugin_descriptor *theirs);

#endif
