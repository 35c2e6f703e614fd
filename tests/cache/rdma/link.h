/* A connection of this process to itself, over which a registrar's regions carry RDMA writes. */
#ifndef TESTS_CACHE_RDMA_LINK_H
#define TESTS_CACHE_RDMA_LINK_H

#include "../rig.h"

/* The rights that the source and the target of a write need. */
extern const uint32_t source_access, target_access;

/* The example program for this registrar. */
extern const char example[];

/* Connects, and returns the registrar's options. */
reltap_cache_options link_open(void);

/* Fails the test if any registration is left. */
void link_close(void);

/* Returns once the write has completed, and false if the target refused it. */
bool link_write(const reltap_region *source, const char *from, const reltap_region *target,
                char *to, size_t length);

/* Checks how the registrar answers calls that are wrong. The cache is open. */
void link_check_refusals(void);

#endif
