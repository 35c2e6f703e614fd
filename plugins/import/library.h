/* Finding the copy of a library that the process uses, without loading one. */
#ifndef IMPORT_LIBRARY_H
#define IMPORT_LIBRARY_H

#include <reltap/base.h>

/* Returns a handle, for dlclose, to the loaded library that defines `symbol`, or NULL. It is
 * sought by a function that may be its own (NULL if none is known), which finds a renamed copy
 * too, and then by `soname`. */
void *library_find(reltap_function member, const char *soname, const char *symbol);

/* As dlsym, but leaves nothing for the program's dlerror to find. */
reltap_function library_function(void *handle, const char *name);

#endif
