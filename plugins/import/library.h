/* Finding the copy of a library that the process uses, without loading one. */
#ifndef IMPORT_LIBRARY_H
#define IMPORT_LIBRARY_H

/* Returns a handle, for dlclose, to the loaded library that defines `symbol`, or NULL. It is
 * sought by an address that may be in it or in an object that needs it (NULL if none is known),
 * which finds a renamed copy too, and then by `soname`, unless that is NULL. */
void *library_find(const void *member, const char *soname, const char *symbol);

/* As dlsym, but leaves nothing for the program's dlerror to find. */
void *library_symbol(void *handle, const char *name);

#endif
