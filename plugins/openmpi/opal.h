/* The layouts of Open MPI's component architecture 2.1 and its memory framework 2.0, as in Open MPI
 * 4 to 6. Few installations have the internal headers, and one build must serve them all. */
#ifndef OPENMPI_OPAL_H
#define OPENMPI_OPAL_H

#include <stddef.h>
#include <stdint.h>

enum { OPAL_SUCCESS = 0, OPAL_ERR_NOT_AVAILABLE = -16 };

/* For opal_mem_hooks_set_support: releases by free and by munmap are both announced. */
enum { OPAL_FULL_SUPPORT = 1 | 2 };

struct opal_version {
    int major, minor, release;
};

struct memory_component {
    struct opal_version architecture;
    char project[16];
    struct opal_version project_version;
    char framework[32];
    struct opal_version framework_version;
    char name[64];
    struct opal_version version;
    int (*open)(void);
    int (*close)(void);
    void *query_module;
    int (*register_parameters)(void);
    int32_t flags;
    char reserved[28];
    uint32_t metadata;
    char reserved_metadata[32];

    int (*query)(int *priority);
    void (*initialise_malloc)(void);
    int (*process_changes)(void);
    /* Open MPI has just entered a registration in its cache, or is about to remove one. */
    int (*on_insert)(void *address, size_t length, uint64_t cookie);
    int (*on_remove)(void *address, size_t length, uint64_t cookie);
    void (*set_alignment)(int use_memalign, size_t threshold);
};

/* The first members of a component of ours. */
#define RELTAP_COMPONENT_HEAD                                            \
    .architecture = {2, 1, 0}, .project = "opal", .framework = "memory", \
    .framework_version = {2, 0, 0}, .name = "reltap",                    \
    .version = {RELTAP_ABI_MAJOR, RELTAP_ABI_MINOR, 0}

/* The first members of a framework. */
struct framework {
    const char *project, *name, *description;
    int (*register_parameters)(int flags);
    int (*open)(int flags);
    int (*close)(void);
    int flags;
    int users;
    /* Ends with NULL. From Open MPI 6 each entry leads to a pointer to the component. */
    const struct memory_component *const *built_in;
    const char *selection; /* the user's `--mca memory` list, or NULL */
};

#endif
