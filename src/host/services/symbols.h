/* Function names from the symbol tables of files. Safe inside a release. */
#ifndef HOST_SERVICES_SYMBOLS_H
#define HOST_SERVICES_SYMBOLS_H

#include <reltap/memory.h>

struct symbol_file;

/* The function that holds an address of a file, or NULL. `files` lists those read so far. */
const char *symbols_find(reltap_pool *pool, struct symbol_file **files, const char *path,
                         uint64_t address);

#endif
