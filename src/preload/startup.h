/* The objects with which the program starts, as their constructors are about to run. */
#ifndef PRELOAD_STARTUP_H
#define PRELOAD_STARTUP_H

#include <stdbool.h>

struct startup_object {
    const char *path; /* empty for the program, and NULL for an object that was loaded later */
    bool has_constructors;
};

/* The object that holds an address. The first call must come before anything is loaded with dlopen.
 */
struct startup_object startup_find(const void *address);

#endif
