/* The other names under which libc's headers have a program call a function. */
#ifndef MONITOR_HOOKS_ALIASES_H
#define MONITOR_HOOKS_ALIASES_H

#include "patcher/chains/links.h"

enum { MAX_ALIASES = 3 };

struct alias {
    const char *name;
    const struct adapter *adapter; /* NULL if it has the same parameters */
};

/* Fills in a function's aliases, and returns how many it has. */
size_t aliases_of(const char *name, struct alias found[MAX_ALIASES]);

#endif
