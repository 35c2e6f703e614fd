/* Releases that have been heard, and that libfabric has yet to be told of. */
#ifndef LIBFABRIC_PENDING_H
#define LIBFABRIC_PENDING_H

#include <stdbool.h>
#include <stdint.h>

/* These two take no lock, and may run in a signal handler. */
void pending_add(uintptr_t start, uintptr_t end);
bool pending_overlaps(uintptr_t start, uintptr_t end);

/* Each release stays pending until `deliver` has returned for it. One thread at a time. */
void pending_drain(void (*deliver)(uintptr_t start, uintptr_t end));

#endif
