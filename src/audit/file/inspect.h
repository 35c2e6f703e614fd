/* Whether a hook would see one file's calls. */
#ifndef AUDIT_INSPECT_H
#define AUDIT_INSPECT_H

#include <jansson.h>

#include "audit/elf/image.h"
#include "audit/output/cli.h"

#define VERDICT_HOOKABLE "hookable"
#define VERDICT_STATIC "static-link"
#define VERDICT_LOCAL "bound-locally"
#define VERDICT_INLINE "inline-syscall"

/* The file's record in the report. With no `globs` it is about the memory functions. */
json_t *inspect_image(const struct image *image, const char *path, const word_list *globs);

#endif
