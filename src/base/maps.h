/* Reading the process's mappings from /proc. Safe inside a release. */
#ifndef BASE_MAPS_H
#define BASE_MAPS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    uintptr_t start, end;
    uint64_t offset, inode;
    dev_t device;        /* 0 if no file is behind it; a System V segment's inode may be 0 too */
    const char *path;    /* perhaps cut short, or empty */
    uintptr_t page_size; /* 0 if not known */
    char permissions[5]; /* such as "r-xp"; maps_walk may give only the last letter */
};

/* Reads a line of any process's maps or smaps. False if it is not one that starts a mapping. */
bool maps_parse_line(const char *line, struct mapping *mapping);

/* Calls `visit` for each mapping in order, until it returns false. False if they cannot be read. */
bool maps_each(bool (*visit)(const struct mapping *, void *), void *argument);

/* The same for the first few mappings that end above `from`, and then at least those of files.
 * `visit` returns the next address that matters, or MAPS_END. From Linux 6.11 what lies between
 * costs nothing. */
#define MAPS_END UINTPTR_MAX
bool maps_walk(uintptr_t from, uintptr_t (*visit)(const struct mapping *, void *), void *argument);

/* The size of the pages that back an address, which is larger than page_size() for hugetlb. 0 if it
 * cannot be learned. */
uintptr_t maps_page_size(uintptr_t address);

/* The default size of a huge page, or 0 if it cannot be learned. */
uintptr_t maps_huge_page_size(void);

#endif
