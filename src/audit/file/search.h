/* The places where the loader looks for a library. */
#ifndef AUDIT_SEARCH_H
#define AUDIT_SEARCH_H

#include "audit/elf/image.h"

/* Each returns the path of the first library for `cpu` that it finds, or NULL. The caller frees
 * it. `origin` is what $ORIGIN stands for. */

/* `name` has a slash. */
char *search_path(const struct cpu *cpu, const char *name, const char *origin);

/* `folders` is a search path such as a RUNPATH, or NULL. */
char *search_folders(const struct cpu *cpu, const char *name, const char *folders,
                     const char *origin);

/* ld.so.cache and then the default folders. */
char *search_system(const struct cpu *cpu, const char *name);

/* Looks in the bytes of an ld.so.cache, and returns a path that lies among them, or NULL. */
const char *search_cache(const struct cpu *cpu, const char *name, const char *cache, size_t size);

#endif
