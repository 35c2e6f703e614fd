/* The dynamic section, and the tables that it points to. */
#ifndef AUDIT_DYNAMIC_H
#define AUDIT_DYNAMIC_H

#include "audit/elf/image.h"

/* Fills in the image from `dynamic` on. */
bool dynamic_read(struct image *image);

/* NULL or 0 where the tag is absent. */
const Elf64_Dyn *dynamic_entry(const struct image *image, int64_t tag);
uint64_t dynamic_value(const struct image *image, int64_t tag);
const char *dynamic_string(const struct image *image, int64_t tag);

/* Whether its soname matches. */
bool dynamic_is_named(const struct image *image, const char *glob);

/* Whether it is glibc's libc or ld.so. */
bool dynamic_is_libc(const struct image *image);

/* Whether it is one of reltap's libraries. */
bool dynamic_is_reltap(const struct image *image);

#endif
