/* Small jobs on files and their names. */
#ifndef AUDIT_FILES_H
#define AUDIT_FILES_H

#include <stddef.h>

/* The contents with a NUL after them, or NULL with errno set. The caller frees them. `size` may be
 * NULL. */
char *read_whole_file(const char *path, size_t *size);

/* What follows the last slash. */
const char *file_name(const char *path);

#endif
