/* Whether a hook would see one file's calls. */
#ifndef AUDIT_INSPECT_H
#define AUDIT_INSPECT_H

#include <jansson.h>

#include "audit/elf/image.h"

#define VERDICT_HOOKABLE "hookable"
#define VERDICT_STATIC "static-link"
#define VERDICT_LOCAL "bound-locally"
#define VERDICT_INLINE "inline-syscall"

/* With none, the memory functions are meant. */
typedef ARRAY(const char *) glob_list;

/* The file's record in the report. */
json_t *inspect_image(const struct image *image, const char *path, const glob_list *globs);

#endif
