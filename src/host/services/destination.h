/* Opening an output's file and its neighbours, even after the process has changed its root or its
 * user. All of this is safe inside a release. */
#ifndef HOST_SERVICES_DESTINATION_H
#define HOST_SERVICES_DESTINATION_H

#include "host/services/file_name.h"
#include "host/services/kept_file.h"

/* Nothing is kept until the process is about to lose its rights. */
struct destination {
    struct file_name name;
    struct kept_file file, folder;
    struct kept_file spare; /* NAME.d, for the files that the new user cannot make beside NAME */
};

/* Where a file was found, as openat takes it. */
struct location {
    int folder;
    char path[PATH_MAX];
};

void destination_init(struct destination *destination);

/* Opens the file whose name is the output's and then `suffix`, and creates it if need be. Returns a
 * descriptor or a negative errno. */
long destination_open(struct destination *destination, const char *suffix, int flags,
                      struct location *found);

/* Whether there is a spare folder to write in, perhaps from before an exec. */
bool destination_find_spare(struct destination *destination);

/* The process is about to become `user`, or to change its root if that is 0. */
void destination_keep(struct destination *destination, uid_t user, bool is_regular);

bool destination_holds(const struct destination *destination, int descriptor);

/* In a forked child. */
void destination_after_fork(struct destination *destination);

void destination_close(struct destination *destination);

#endif
