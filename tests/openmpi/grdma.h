/* One of Open MPI's real registration caches, made as its transports make them, over pins that
 * need no device. */
#ifndef TESTS_GRDMA_H
#define TESTS_GRDMA_H

#include "importing/rcache.h"

/* A registration that is in use. */
void *hold_registration(char *buffer);
void drop_registration(void *registration);

#endif
