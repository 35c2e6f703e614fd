/* The places where the loader looks for a library. */
#ifndef AUDIT_SEARCH_H
#define AUDIT_SEARCH_H

#include "audit/file/loader.h"

/* `text` with $ORIGIN, $LIB and $PLATFORM filled in. The caller frees it. */
char *search_expand(const struct loader *loader, const char *text, const char *origin);

/* The next three return the path of the first library for the loader's CPU that they find, or
 * NULL. The caller frees it. */

/* Tries just `path`. */
char *search_path(const struct loader *loader, const char *path);

/* `folders` is a search path such as a RUNPATH, or NULL. Any of `separators` ends a folder. */
char *search_folders(const struct loader *loader, const char *name, const char *folders,
                     const char *separators, const char *origin);

/* Tries ld.so.cache and then the system's folders. For a file linked with -z nodefaultlib, pass
 * `no_defaults`: only a cached library outside those folders is then found. */
char *search_system(const struct loader *loader, const char *name, bool no_defaults);

/* The path that ld.so.cache gives for a name, which lies among its bytes, or NULL. */
const char *search_cache(const struct loader *loader, const char *name);

#endif
