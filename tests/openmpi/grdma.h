/* One of Open MPI's real registration caches, made as its transports make them, over pins that
 * need no device. */
#ifndef TESTS_GRDMA_H
#define TESTS_GRDMA_H

#include "importing/buffers.h"

/* Starts MPI as a job of one rank, which opens no socket. */
void open_rcache(void);
void close_rcache(void);

/* Gives the first byte of the page that the cache has pinned for a buffer. */
char read_through_rcache(char *buffer);
extern int registrations;

/* If set, runs after a buffer is pinned and before it is entered in the cache. */
extern void (*after_pinning)(char *buffer);

/* A registration that is in use. */
void *hold_registration(char *buffer);
void drop_registration(void *registration);

#endif
