/* A descriptor in a program that knows nothing of it, and may close it and reuse its number. All of
 * this is safe inside a release. */
#ifndef HOST_SERVICES_KEPT_FILE_H
#define HOST_SERVICES_KEPT_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* One thread at a time changes it, while others may read. `descriptor` is -1 while the other fields
 * change, and is stored after them with release order. */
struct kept_file {
    int descriptor; /* -1 for none */
    mode_t type;    /* S_IFREG and the like */
    uint64_t device, inode;
    /* A count of holds, and in the upper half a descriptor for the last of them to close, or 0. */
    uint64_t holds;
};

/* Keeps a copy of a descriptor, out of the program's way, in place of any kept before. Returns 0 or
 * a negative errno. The file is remembered even if no copy could be made. */
int kept_file_copy(struct kept_file *kept, int descriptor);

/* Whether a descriptor leads to the file. */
bool kept_file_is(const struct kept_file *kept, int descriptor);

/* The copy, if it still leads to the file, or else -1. */
int kept_file_get(const struct kept_file *kept);

/* Between these two, what kept_file_get has given stays open, so its number passes to no other
 * file. */
void kept_file_hold(struct kept_file *kept);
void kept_file_release(struct kept_file *kept);

/* In the child of a fork: ends the holds of the threads that did not come along. */
void kept_file_after_fork(struct kept_file *kept);

void kept_file_close(struct kept_file *kept);

#endif
