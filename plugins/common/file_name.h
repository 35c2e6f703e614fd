/* Names of output files, in which %p, %h and %r stand for the pid, the host and the MPI rank. */
#ifndef PLUGINS_COMMON_FILE_NAME_H
#define PLUGINS_COMMON_FILE_NAME_H

#include <limits.h>
#include <stdbool.h>

#define FILE_NAME_HELP "%p, %h and %r give the pid, host and MPI rank"

/* What a name needs is taken at the start, for a program may change its folder and environment. */
struct file_name {
    char folder[PATH_MAX]; /* ends with a slash; empty for an absolute name */
    const char *pattern;
    char host[HOST_NAME_MAX + 1];
    long rank; /* -1 outside MPI */
};

/* `pattern` is kept, and may be NULL if only the host and rank are wanted. */
void file_name_init(struct file_name *name, const char *pattern);

/* Gives this process's path. Returns NULL, or else what is wrong. */
const char *file_name_expand(const struct file_name *name, char path[PATH_MAX]);

/* Whether a path names a descriptor, such as /dev/stdout. Others write there too, so
 * it must not be emptied even if it leads to a regular file. */
bool file_name_is_stream(const char *path);

#endif
