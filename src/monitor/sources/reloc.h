/* The `reloc` source: hooks on the functions that release memory. */
#ifndef MONITOR_SOURCES_RELOC_H
#define MONITOR_SOURCES_RELOC_H

#include <stdbool.h>

/* Whether other hookers look this symbol up with dlsym in order to overwrite its code. */
bool reloc_is_rivals_target(const char *symbol);

#endif
