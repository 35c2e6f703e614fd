/* Names of output files, in which %p, %h, %r and %j stand for the pid, host, MPI rank and job. */
#ifndef HOST_SERVICES_FILE_NAME_H
#define HOST_SERVICES_FILE_NAME_H

#include "base/rank.h"

#include <limits.h>
#include <stdbool.h>

/* What a name needs is taken at the start, for a program may change its folder and environment. */
struct file_name {
    char folder[PATH_MAX]; /* ends with a slash; empty for an absolute name */
    char pattern[PATH_MAX];
    char host[HOST_NAME_MAX + 1];
    struct rank_info place;
    char path[PATH_MAX]; /* the name in this process */
    bool has_pid;
    /* It names a descriptor, as /dev/fd/3 does. Others write there too, so it must not be emptied
     * even if it leads to a regular file. */
    bool is_stream;
};

/* Fills a zeroed name, or fails and says what is wrong with the pattern. `pattern` is NULL if only
 * the host and rank are wanted. A relative one leads to `folder`, unless that is empty. */
int file_name_init(struct file_name *name, const char *pattern, const char *folder);

/* Sets `path` again, for a forked child. */
int file_name_expand(struct file_name *name);

/* The standard descriptor that a pattern names: 2 for NULL, 1 for "-" or /dev/stdout, and so on. 0
 * if it names neither. */
int file_name_standard(const char *pattern);

#endif
