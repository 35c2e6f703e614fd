/* Ways of releasing memory, each made for real. */
#ifndef AUDIT_WAYS_H
#define AUDIT_WAYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whole pages, whatever their size. */
enum { VICTIM_BYTES = 64 * 1024 };

struct way_tools {
    /* Told of the pages that are about to go: VICTIM_BYTES from the first page boundary at or after
     * `memory`, which it returns. */
    char *(*mark)(void *memory);
    int (*saved_munmap)(void *, size_t); /* taken before anything was hooked */
};

struct way {
    const char *name;
    uint32_t group; /* a reltap_way */
    /* Returns false if the system refused. It leaks, so give it a process of its own. */
    bool (*release)(const struct way_tools *tools);
    bool deferred; /* the kernel takes the pages when it likes */
};

/* Ended by a zeroed one. */
extern const struct way release_ways[];

#endif
