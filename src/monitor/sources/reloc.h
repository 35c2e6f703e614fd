/* The `reloc` source: hooks on the imported functions that release memory. Needs patcher_run. */
#ifndef MONITOR_SOURCES_RELOC_H
#define MONITOR_SOURCES_RELOC_H

#include <stdbool.h>

/* Takes effect at the next patcher_commit. */
int reloc_set(bool wanted);

/* Whether other hookers look a function up with dlsym, in order to overwrite its code. */
bool reloc_is_rivals_target(const char *symbol);

#endif
