/* Reading a loaded object's symbols from memory. Unlike dlopen and dlsym this runs no constructor,
 * so it works while the program's libraries are starting, and gives no hook's address. It takes
 * the loader's lock. */
#ifndef IMPORT_EXPORTS_H
#define IMPORT_EXPORTS_H

/* What the object that holds `inside` defines under a name, or NULL. */
void *export_of(const void *inside, const char *name);

/* The first definition of a name among the objects whose file's name matches a glob, or NULL. */
void *export_in(const char *files, const char *name);

/* The address that all objects get for a function: in a program that is not position-independent
 * and takes that address, an entry of its own PLT. */
void *export_address(const char *name);

#endif
