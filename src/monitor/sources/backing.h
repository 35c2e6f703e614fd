/* What lies behind a mapping, learned from the call that made it or from the kernel's list. Safe
 * inside a release. */
#ifndef MONITOR_SOURCES_BACKING_H
#define MONITOR_SOURCES_BACKING_H

#include "base/maps.h"

enum backing_kind {
    BACKING_HUGE_HEAP,    /* private huge pages, of no file that another process can name */
    BACKING_PRIVATE_FILE, /* or a file that could not be looked at */
    BACKING_SHARED,       /* a file's pages, or anonymous ones */
    BACKING_SEGMENT,      /* System V's, whose id is the inode */
    BACKING_DEVICE
};

/* Any memory but the ordinary private and anonymous kind. */
struct backing {
    enum backing_kind kind;
    bool in_memory; /* known to have no disk behind it */
    /* On overlayfs and btrfs, the kernel's list gives another device than stat does. */
    bool device_in_doubt;
    dev_t device;
    uint64_t inode;
    uint64_t offset; /* in the file, of the mapping's first byte */
};

/* Both return false for ordinary private anonymous memory. The second takes the arguments of an
 * mmap that has succeeded, and rounds *length up to the size of a file's huge pages. */
bool backing_of_listed(const struct mapping *mapping, struct backing *backing);
bool backing_of_mmap(const long *arguments, struct backing *backing, uint64_t *length);

struct backing backing_of_segment(int id);

/* Whether an open file is tmpfs's or hugetlbfs's. It never waits for a file server. */
bool file_is_in_memory(int file);

#endif
