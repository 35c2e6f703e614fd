/* A real ucs_rcache whose registrations pin pages. */
#ifndef TESTS_RCACHE_H
#define TESTS_RCACHE_H

#include "importing/buffers.h"

/* Fails if UCX has no source of unmap events. */
bool open_rcache(void);
void close_rcache(void);

/* The buffer's first byte, as a device would read it through the cached registration. */
char read_through_rcache(char *buffer);

extern int registrations;

/* If set, runs after a buffer is pinned, while UCX still has its cache locked. */
extern void (*after_pinning)(char *buffer);

#endif
