/* A registration cache whose entries pin pages: the real one of UCX or of Open MPI, or our own. */
#ifndef TESTS_RCACHE_H
#define TESTS_RCACHE_H

#include "importing/buffers.h"

#include <stdatomic.h>

/* Fails if the cache has no source of releases. */
bool open_rcache(void);
void close_rcache(void);

/* The buffer's first byte, as a device would read it through the cached registration. */
char read_through_rcache(char *buffer);
extern atomic_int registrations;

/* If set, runs after a buffer is pinned. The cache is then still locked, except that
 * Open MPI has yet to enter the buffer. */
extern void (*after_pinning)(char *buffer);

#endif
